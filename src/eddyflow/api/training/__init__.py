"""Optimizers, schedules, the global step and moving averages."""

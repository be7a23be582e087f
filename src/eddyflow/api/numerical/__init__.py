"""Arithmetic, reductions, sorting, signals and random numbers."""

"""Loops, branches, TensorArrays, checks and calls to Python."""

"""Products, solvers and linear operators."""

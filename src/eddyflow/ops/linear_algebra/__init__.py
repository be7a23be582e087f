"""Matrix products, solvers and factorizations."""

"""Elementwise arithmetic, reductions, sorting, special functions and Fourier transforms."""

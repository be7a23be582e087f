"""Ops that work on each element alone, with NumPy's broadcasting."""

from eddyflow.ops.numerical.elementwise import arithmetic, conversion, logic, unary  # noqa: F401

"""Lowering rules for the ops that XLA has its own form of. They come before the shared ones."""

from eddyflow.compiler.backends.xla.rules import ctc, fourier, linalg, pooling, random, selecting  # noqa: F401
from eddyflow.compiler.backends.xla.rules.registry import RULES

__all__ = ["RULES"]

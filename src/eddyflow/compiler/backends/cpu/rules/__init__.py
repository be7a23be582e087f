"""Lowering rules for algorithms that go step by step. They suit a CPU, and would be slow on an accelerator."""

from eddyflow.compiler.backends.cpu.rules import ctc, jacobi, poisson, suppression  # noqa: F401
from eddyflow.compiler.backends.cpu.rules.registry import RULES

__all__ = ["RULES"]

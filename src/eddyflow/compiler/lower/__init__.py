"""Each op type's expansion into the core IR, by family. An op with none runs its formula, or else a host call."""

from eddyflow.compiler.lower import (  # noqa: F401
    crops,
    elementwise,
    gathering,
    linalg,
    lists,
    ordering,
    partitions,
    products,
    random,
    rearranging,
    reductions,
    segments,
    shaping,
    slicing,
    windows,
)
from eddyflow.compiler.lower.registry import RULES

__all__ = ["RULES"]

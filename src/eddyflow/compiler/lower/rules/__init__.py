"""Each op type's expansion into the core IR, by family. An op with none runs its formula, or else a host call."""

from eddyflow.compiler.lower.registry import RULES
from eddyflow.compiler.lower.rules import (  # noqa: F401
    convolution,
    crops,
    elementwise,
    gathering,
    linalg,
    lists,
    matmul,
    partitions,
    pooling,
    random,
    rearranging,
    reductions,
    segments,
    shaping,
    slicing,
    sorting,
)

__all__ = ["RULES"]

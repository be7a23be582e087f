"""Each op's ONNX form, by family. An op with a formula needs a rule only where ONNX has a whole op for it."""

from eddyflow.exporting.onnx.rules import (
    convolution,
    elementwise,
    gathering,
    images,
    linalg,
    lists,
    normalization,
    random,
    reductions,
    sequences,
    shaping,
    slicing,
    sorting,
    sparse,
    spectra,
    text,
)
from eddyflow.exporting.onnx.rules.registry import RULES

__all__ = [
    "RULES",
    "convolution",
    "elementwise",
    "gathering",
    "images",
    "linalg",
    "lists",
    "normalization",
    "random",
    "reductions",
    "sequences",
    "shaping",
    "slicing",
    "sorting",
    "sparse",
    "spectra",
    "text",
]

"""One definition per op type, by family, and the means to build ops. Families load when a type is first needed."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from itertools import chain

from eddyflow.ops import operators  # noqa: F401  (Const, and the operators of Tensor)
from eddyflow.ops.build import cast, constant, convert, ones_like, raw, shape_of, sum_to, zeros_like
from eddyflow.ops.core import basic  # noqa: F401  (Const, and the operators of Tensor)
from eddyflow.ops.sparse_gradients import IndexedSlices, PartialGradient

__all__ = [
    "IndexedSlices",
    "PartialGradient",
    "cast",
    "constant",
    "convert",
    "ones_like",
    "raw",
    "shape_of",
    "sum_to",
    "zeros_like",
]

# Searched in this order, so that a typical program loads few families.
_COMMON = (
    "numerical.elementwise",
    "array.shaping",
    "array.slicing",
    "core.variables",
    "numerical.reductions",
    "core.control",
    "core.lists",
    "linear_algebra.matmul",
)


def load_all_ops(done: Callable[[], bool]) -> None:
    """Import families until `done()`."""
    common = (f"{__name__}.{name}" for name in _COMMON)
    every = (module.name for module in pkgutil.walk_packages(__path__, f"{__name__}."))
    for name in chain(common, every):
        import_module(name)
        if done():
            return
    import_module("eddyflow.io_ops").load_all_ops()  # These ops need file formats, so they lie above this package.
    if not done():
        import_module("eddyflow.data.iterator_ops")

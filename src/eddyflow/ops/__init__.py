"""One definition per op type, by family, and the means to build ops. Families load when a type is first needed."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from eddyflow.ops import basic, operators  # noqa: F401  (Const, and the operators of Tensor)
from eddyflow.ops.build import cast, constant, convert, ones_like, raw, shape_of, sum_to, zeros_like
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
_COMMON = ("elementwise", "shaping", "slicing", "variables", "reductions", "control", "lists", "products")


def load_all_ops(done: Callable[[], bool]) -> None:
    """Import families until `done()`."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    for name in [name for name in _COMMON if name in names] + names:
        import_module(f"{__name__}.{name}")
        if done():
            return
    import_module("eddyflow.inputs").load_all_ops()  # These ops need file formats, so they lie above this package.

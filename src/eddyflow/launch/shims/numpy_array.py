"""`np.array` of sequences that differ in length. Before NumPy 1.24 that gave an array of objects, not an error."""

from __future__ import annotations

import sys
from typing import Any

from eddyflow.launch.shims.replacing import StandIn

ADVICE = "Before NumPy 1.24, sequences of different lengths made an array of objects. For that, add `dtype=object`."


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, ValueError) and "inhomogeneous shape" in str(error)


def _expects_old_numpy(scope: dict[str, Any]) -> bool:
    """Installed libraries are as new as NumPy, and some rely on the error."""
    package, file = scope.get("__name__", "").partition(".")[0], scope.get("__file__") or ""
    return package != "eddyflow" and "site-packages" not in file and "dist-packages" not in file


def _expects_old_copies(scope: dict[str, Any]) -> bool:
    """Before NumPy 2, `copy=False` meant "only if needed". Few besides NumPy and SciPy ask for the new meaning."""
    return scope.get("__name__", "").partition(".")[0] not in ("numpy", "scipy", "pandas", "h5py")


class _Array(StandIn):
    def __call__(self, /, *args: Any, **options: Any) -> Any:
        try:
            return self.original(*args, **options)
        except ValueError as error:
            scope = sys._getframe(1).f_globals
            has_dtype = options.get("dtype") is not None or any(dtype is not None for dtype in args[1:])
            if options.get("copy") is False and "avoid copy" in str(error) and _expects_old_copies(scope):
                options["copy"] = None
            elif is_refusal(error) and not has_dtype and _expects_old_numpy(scope):
                args, options["dtype"] = args[:1], object
            else:
                raise
        return self.original(*args, **options)


def allow(numpy: Any) -> None:
    numpy.array = _Array(numpy.array)

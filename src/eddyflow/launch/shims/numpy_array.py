"""`np.array` of sequences that differ in length. Before NumPy 1.24 that gave an array of objects, not an error."""

from __future__ import annotations

import sys
from functools import wraps
from typing import Any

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


def allow(numpy: Any) -> None:
    strict = numpy.array

    @wraps(strict)
    def array(object: Any, dtype: Any = None, **options: Any) -> Any:
        try:
            return strict(object, dtype, **options)
        except ValueError as error:
            scope = sys._getframe(1).f_globals
            if options.get("copy") is False and "avoid copy" in str(error) and _expects_old_copies(scope):
                return strict(object, dtype, **{**options, "copy": None})
            if dtype is not None or not is_refusal(error) or not _expects_old_numpy(scope):
                raise
        return strict(object, "O", **options)

    numpy.array = array

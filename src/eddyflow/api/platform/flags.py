"""`tf.flags`: absl's flags, parsed on first use and with the argument names of early TensorFlow."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from absl import flags as _absl

_OLD_NAMES = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _SelfParsing:
    """absl's FLAGS, but reading a flag parses the command line if nothing has yet."""

    def __getattr__(self, name: str) -> Any:
        if not _absl.FLAGS.is_parsed() and (name in _absl.FLAGS or name == "flag_values_dict"):
            _absl.FLAGS(sys.argv, known_only=True)
        # Old scripts read `FLAGS.__flags`, which Python mangles inside a class.
        return _absl.FLAGS._flags() if name.endswith("__flags") else getattr(_absl.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_absl.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_absl.FLAGS, name)

    def __reduce__(self) -> str:
        return "FLAGS"

    def _parse_flags(self, args: list[str] | None = None) -> list[str]:
        return _absl.FLAGS(sys.argv if args is None else [sys.argv[0], *args], known_only=True)[1:]


for _method in ("call", "contains", "dir", "getitem", "iter", "len", "setitem", "str"):
    setattr(_SelfParsing, f"__{_method}__", staticmethod(getattr(_absl.FLAGS, f"__{_method}__")))

FLAGS = _SelfParsing()
_absl.disclaim_key_flags()  # Flags then belong to the module that called us, which is how --help groups them.


def _with_old_names(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_NAMES.get(key, key): value for key, value in kwargs.items()})

    return wrapper


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return list(_absl.__all__)
    if name.startswith("__"):
        raise AttributeError(name)
    return _with_old_names(getattr(_absl, name)) if name.startswith("DEFINE_") else getattr(_absl, name)

"""The TensorFlow 1.15 API: `import eddyflow.v1 as tf`."""

import sys as _sys
import typing as _typing

from eddyflow.v1 import names as _names
from eddyflow.v1 import namespaces as _namespaces

__version__ = VERSION = "1.15.5"

_names.load()
_namespaces.serve(_sys.modules[__name__], "")

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...

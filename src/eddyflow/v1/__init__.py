"""The TensorFlow 1.15 API: `import eddyflow.v1 as tf`."""

import sys as _sys

from eddyflow.v1 import names as _names
from eddyflow.v1 import namespaces as _namespaces

__version__ = VERSION = "1.15.5"

_names.load()
_namespaces.serve(_sys.modules[__name__], "")

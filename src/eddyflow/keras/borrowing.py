"""Loading Keras 2.2.4, for the parts of tf.keras that are the same in both."""

from __future__ import annotations

import contextlib
import io
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from eddyflow.launch import aliases
from eddyflow.launch.shims import keras as keras_shims


@cache
def load_keras() -> Any:
    """The package `keras`, or an ImportError that says how to install it."""
    if find_spec("keras") is None:
        raise ModuleNotFoundError(f"This part of tf.keras needs Keras. {keras_shims.HOW_TO_INSTALL}", name="keras")
    aliases.install()  # Keras imports `tensorflow`.
    keras_shims.install()
    with contextlib.redirect_stderr(io.StringIO()):  # It announces its back end, which tf.keras does not.
        keras = import_module("keras")
    if keras.__version__ != "2.2.4":
        raise ImportError(f"tf.keras cannot borrow from Keras {keras.__version__}. {keras_shims.HOW_TO_INSTALL}")
    return keras


def borrowed(module: str, name: str) -> Any:
    """`keras.<module>.<name>`, for a module's `__getattr__`."""
    if name.startswith("__"):
        raise AttributeError(name)
    load_keras()
    return getattr(import_module(f"keras.{module}"), name)


def __getattr__(name: str) -> Any:
    """The packages that are borrowed whole."""
    if name not in ("datasets", "preprocessing", "wrappers"):
        raise AttributeError(name)
    keras = load_keras()
    import_module("keras.wrappers.scikit_learn")  # Keras leaves it to be imported by name.
    return getattr(keras, name)

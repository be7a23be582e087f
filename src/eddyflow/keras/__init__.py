"""`tf.keras`, served by the real Keras 2.2.4. The modules here only bridge what tf.keras does differently."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from eddyflow.launch import aliases
from eddyflow.launch.shims import keras as keras_shims

if find_spec("keras") is None:
    raise ModuleNotFoundError(f"tf.keras needs Keras. {keras_shims.HOW_TO_INSTALL}", name="keras")
aliases.install()  # Keras imports `tensorflow`.
keras_shims.install()

import keras  # noqa: E402

if keras.__version__ != "2.2.4":
    raise ImportError(f"tf.keras cannot be served by Keras {keras.__version__}. {keras_shims.HOW_TO_INSTALL}")

__version__ = "2.2.4-tf"


def __getattr__(name: str) -> Any:
    """The submodules that are the same in both."""
    if name not in (
        "activations",
        "applications",
        "constraints",
        "datasets",
        "preprocessing",
        "regularizers",
        "utils",
        "wrappers",
    ):
        raise AttributeError(name)
    import_module("keras.wrappers.scikit_learn")  # Keras leaves it to be imported by name.
    return getattr(keras, name)

"""`tf.keras.applications`: the networks of the package `keras_applications`, built from our layers."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.borrowing import load_keras


class Application:
    """A function of `keras_applications`, which is told to use tf.keras. It takes the same arguments."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self.__name__ = module, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        load_keras()
        modules = {name: getattr(tf.keras, name) for name in ("backend", "layers", "models", "utils")}
        function = getattr(import_module(f"keras_applications.{self._module}"), self.__name__)
        return function(*args, **{**modules, **kwargs})


def __getattr__(name: str) -> Application:
    """`<module>__<function>`, as the table of names asks for them."""
    module, separator, function = name.partition("__")
    if not module or not separator:
        raise AttributeError(name)
    return Application(module, function)

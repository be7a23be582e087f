"""What PyPI's tensorflow-estimator 1.15.1 needs, from outside, to serve as `tf.estimator`."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from eddyflow.launch import aliases
from eddyflow.launch.shims import old_names

PACKAGE = "tensorflow_estimator"
HOW_TO_INSTALL = "Install it with: pip install tensorflow-estimator==1.15.1"


def _public_api(name: str) -> ModuleType:
    if name != "estimator":
        raise AttributeError(f"module '{PACKAGE}' has no attribute '{name}'")
    return import_module(f"{PACKAGE}._api.v1.estimator")


@cache
def prepare() -> None:
    """Let the package's modules be imported one at a time. Its own `__init__` would load them all."""
    aliases.install()  # It imports `tensorflow`.
    old_names.restore(["collections", "inspect", "numpy"])
    if PACKAGE in sys.modules:
        return
    spec = find_spec(PACKAGE)
    if spec is None:
        raise ModuleNotFoundError(
            f"tf.estimator needs the package tensorflow-estimator. {HOW_TO_INSTALL}", name=PACKAGE
        )
    found = import_module("importlib.metadata").version(PACKAGE)
    if not found.startswith("1.15."):
        raise ImportError(f"tf.estimator cannot be served by tensorflow-estimator {found}. {HOW_TO_INSTALL}")
    package = sys.modules[PACKAGE] = module_from_spec(spec)
    vars(package)["__getattr__"] = _public_api

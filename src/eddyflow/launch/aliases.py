"""The import hook behind `import tensorflow` and `import horovod`."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

from eddyflow.importing import Alias

PACKAGES = {"tensorflow": "eddyflow.v1", "horovod": "eddyflow.horovod"}
_VERSION_2 = "eddyflow.v1.compat.v2"


class _Finder:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        del path, target  # The full name decides.
        if fullname.partition(".")[0] not in PACKAGES:
            return None
        if fullname in PACKAGES:
            return Alias.spec(fullname, PACKAGES[fullname])
        parent_name, _, child = fullname.rpartition(".")
        parent = import_module(parent_name)
        if member := import_module("eddyflow.v1.namespaces").submodule(parent, child):
            return Alias.spec(fullname, member)
        if not hasattr(parent, child) and find_spec(f"{parent.__name__}.{child}"):
            return Alias.spec(fullname, f"{parent.__name__}.{child}")
        return None


_FINDER = _Finder()


def install() -> None:
    if _FINDER in sys.meta_path:
        return
    for package, ours in PACKAGES.items():
        if package in sys.modules and getattr(sys.modules[package], "__name__", ours) != ours:
            warnings.warn(
                f"{package} was imported before eddyflow.install(). Modules that already hold it keep it: "
                "call install() first, or import them again.",
                stacklevel=3,
            )
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
    sys.meta_path.insert(0, _FINDER)


def present_version_2() -> None:
    """Make `tensorflow` the namespace `compat.v2`, and give every namespace TensorFlow 2's version number."""
    if sys.modules.get("tensorflow", _FINDER) is sys.modules.get("eddyflow.v1"):
        raise RuntimeError("tensorflow has been imported as version 1 already. Call install(tf_version=2) first.")
    if PACKAGES["tensorflow"] != _VERSION_2:
        PACKAGES["tensorflow"] = _VERSION_2
        versions = import_module("eddyflow.api.internal.versions")
        versions.present_version_2()
        vars(import_module("eddyflow.v1")).update(__version__=versions.VERSION, VERSION=versions.VERSION)

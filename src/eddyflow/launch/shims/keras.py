"""What Keras 2.2.4 needs, from outside, to run on today's Python, NumPy, h5py and PyYAML."""

from __future__ import annotations

import os
import warnings
from functools import cache, partial, wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from eddyflow.importing import after_import
from eddyflow.launch.shims import old_names

HOW_TO_INSTALL = "Install Keras 2.2.4 with: pip install keras==2.2.4 h5py packaging"


def _behave_as_h5py_2(h5py: Any) -> None:
    """Byte strings in attributes stay bytes, and a file opened without a mode is writable if it can be.

    This changes h5py itself, because programs open weight files themselves and hand them to Keras.
    """
    import numpy as np

    attributes = h5py.AttributeManager
    read, write, open_file = attributes.__getitem__, attributes.__setitem__, h5py.File.__init__

    def get(self: Any, name: Any) -> Any:
        value, text = read(self, name), h5py.check_string_dtype(self.get_id(name).dtype)
        if name == "weight_names" and not len(value):
            return np.array([], bytes)  # Keras tests this for truth, which NumPy now refuses for an empty array.
        if text is None or text.length is not None or text.encoding != "ascii":
            return value
        encode = partial(str.encode, errors="surrogateescape")
        return encode(value) if isinstance(value, str) else np.vectorize(encode, [object])(value).astype(bytes)

    def put(self: Any, name: Any, value: Any) -> None:
        is_names = isinstance(value, list) and all(isinstance(item, bytes) for item in value)
        write(self, name, np.asarray(value) if is_names else value)

    def initialize(self: Any, name: Any, mode: str | None = None, *args: Any, **kwargs: Any) -> None:
        if mode is None and isinstance(name, (str, os.PathLike)):
            mode = "r" if os.path.exists(name) and not os.access(name, os.W_OK) else "a"
        open_file(self, name, mode or "r", *args, **kwargs)

    attributes.__getitem__, attributes.__setitem__, h5py.File.__init__ = get, put, initialize


def load_yaml_safely(text: str) -> Any:
    """Plain data and tuples. Any other Python tag is an error."""
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {})
    loader.add_constructor("tag:yaml.org,2002:python/tuple", lambda self, node: tuple(self.construct_sequence(node)))
    return yaml.load(text, loader)


def _accept_tensors_as_values(backend: Any) -> None:
    """Keras feeds one tensor from another through a private part of Session. Here they are computed first."""
    call = backend.Function.__call__

    @wraps(call)
    def with_values(self: Any, inputs: Any) -> Any:
        if isinstance(inputs, (list, tuple)):
            if tensors := {place: value for place, value in enumerate(inputs) if backend.is_tensor(value)}:
                computed = backend.get_session().run(tensors)
                inputs = [computed.get(place, value) for place, value in enumerate(inputs)]
        return call(self, inputs)

    backend.Function.__call__ = with_values


def _refuse_foreign_bytecode(core_layers: Any) -> None:
    load = core_layers.func_load

    @wraps(load)
    def checked(code: Any, *args: Any, **kwargs: Any) -> Any:
        import_module("eddyflow.keras.bytecode").checked_bytecode(code if isinstance(code, str) else code[0])
        return load(code, *args, **kwargs)

    core_layers.func_load = checked


def _adjust(keras: Any) -> None:
    if not keras.__version__.startswith(("2.1.", "2.2.")):
        warnings.warn(f"Keras {keras.__version__} is not made for TensorFlow 1. {HOW_TO_INSTALL}", stacklevel=2)
        return
    backend = keras.backend.tensorflow_backend
    backend.tf = keras.optimizers.tf = import_module("eddyflow.v1")  # Even when `tensorflow` is version 2.
    backend._has_nchw_support = lambda: False  # It asks a device string for its `device_type`.
    _accept_tensors_as_values(backend)
    import_module("eddyflow.launch.shims.keras_control_flow").adjust(keras)  # It loads much of the API.
    import_module("eddyflow.launch.shims.keras_mixing").adjust(keras)
    keras.engine.saving.yaml = SimpleNamespace(load=load_yaml_safely)
    _refuse_foreign_bytecode(keras.layers.core)
    after_import("h5py", _behave_as_h5py_2)


@cache
def install() -> None:
    after_import("keras", _adjust, prepare=partial(old_names.restore, ["collections", "inspect", "numpy"]))

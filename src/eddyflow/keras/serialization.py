"""Objects as class names and configurations, and the user's own classes and functions by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eddyflow.graph import Dimension, DType, TensorShape

Config = dict[str, Any]
MADE_BY_TF_KERAS = "tf_keras"  # A key in the configuration of a layer of ours that is in a model of Keras 2.2.4.
_custom_objects: dict[str, Any] = {}


def unmarked(config: Any) -> Any:
    """A layer's configuration without `MADE_BY_TF_KERAS`."""
    if not isinstance(config, dict):
        return config
    return {name: value for name, value in config.items() if name != MADE_BY_TF_KERAS}


def get_custom_objects() -> dict[str, Any]:
    """The names that every `deserialize` and `get` looks up first. Changes to it last."""
    return _custom_objects


class CustomObjectScope:
    """Within it, the names in these dictionaries are known to every `deserialize` and `get`."""

    def __init__(self, *args: Mapping[str, Any]) -> None:
        self.custom_objects = args
        self._outer: list[dict[str, Any]] = []

    def __enter__(self) -> CustomObjectScope:
        self._outer.append(dict(_custom_objects))
        for objects in self.custom_objects:
            _custom_objects.update(objects)
        return self

    def __exit__(self, *exception: object) -> None:
        _custom_objects.clear()
        _custom_objects.update(self._outer.pop())


def custom_object_scope(*args: Mapping[str, Any]) -> CustomObjectScope:
    """A `CustomObjectScope` of these dictionaries."""
    return CustomObjectScope(*args)


def has_arg(fn: Callable[..., Any], name: str, accept_all: bool = False) -> bool:
    """Whether `fn` has a parameter of this name or, with `accept_all`, takes any keyword."""
    try:
        parameters = inspect.signature(fn).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False
    return name in parameters or (accept_all and any(each.kind is each.VAR_KEYWORD for each in parameters.values()))


def to_list(x: Any) -> list[Any]:
    """A list as it is, and anything else in a list."""
    return x if isinstance(x, list) else [x]


def serialize_keras_class_and_config(cls_name: str, cls_config: Config) -> Config:
    """The form in which files hold an object."""
    return {"class_name": cls_name, "config": cls_config}


def serialize_keras_object(instance: Any) -> Any:
    """An object's class name and configuration, or a function's name."""
    if instance is None or isinstance(instance, str):
        return instance
    if hasattr(instance, "get_config") and not isinstance(instance, type):
        return serialize_keras_class_and_config(type(instance).__name__, instance.get_config())
    if hasattr(instance, "__name__"):
        return instance.__name__
    raise ValueError(f"Cannot serialize {instance!r}, which has neither `get_config` nor a name.")


def _lookup(name: str, module_objects: Any, custom_objects: Mapping[str, Any] | None) -> Any:
    # TensorFlow 2 puts a package before the name of a registered class.
    for spelling in (name, name.rpartition(">")[2]):
        for table in (custom_objects, _custom_objects, module_objects):
            if table is not None and (found := table.get(spelling)) is not None:
                return found
    return None


def deserialize_keras_object(
    identifier: Any,
    module_objects: Any = None,
    custom_objects: Mapping[str, Any] | None = None,
    printable_module_name: str = "object",
) -> Any:
    """The inverse of `serialize_keras_object`. The name of a class gives an instance with its defaults."""
    if identifier is None:
        return None
    if isinstance(identifier, str):
        found = _lookup(identifier, module_objects, custom_objects)
        if found is None:
            raise ValueError(f"Unknown {printable_module_name}: {identifier}")
        return found() if isinstance(found, type) else found
    if not isinstance(identifier, dict):
        raise ValueError(f"Could not interpret serialized {printable_module_name}: {identifier!r}")
    if not {"class_name", "config"} <= identifier.keys():
        raise ValueError(f"Improper config format: {identifier}")
    config = identifier["config"]
    if identifier["class_name"] == "function" and isinstance(config, str):
        return deserialize_keras_object(config, module_objects, custom_objects, printable_module_name)
    kind = _lookup(identifier["class_name"], module_objects, custom_objects)
    if kind is None:
        raise ValueError(f"Unknown {printable_module_name}: {identifier['class_name']}")
    with CustomObjectScope(custom_objects or {}):
        if not hasattr(kind, "from_config"):
            return kind(**config)
        config = dict(config) if isinstance(config, dict) else config  # `from_config` may take entries out.
        if has_arg(kind.from_config, "custom_objects"):
            return kind.from_config(config, custom_objects=dict(_custom_objects))
        return kind.from_config(config)


def resolve(identifier: Any, deserialize: Callable[[Any], Any], what: str) -> Any:
    """What a module's `get` gives: an object from its name or configuration, and a callable or None as it is."""
    if isinstance(identifier, (str, dict)):
        return deserialize(identifier)
    if identifier is None or callable(identifier):
        return identifier
    raise ValueError(f"Could not interpret {what} identifier: {identifier!r}")


def as_json_type(value: Any) -> Any:
    """The `default` of `json.dumps` for configurations."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, Dimension):
        return value.value
    if isinstance(value, TensorShape):
        return value.as_list()
    if isinstance(value, DType):
        return value.name
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "get_config") or (callable(value) and hasattr(value, "__name__")):
        return serialize_keras_object(value)
    raise TypeError(f"Not JSON Serializable: {value!r}")

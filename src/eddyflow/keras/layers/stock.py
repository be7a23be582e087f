"""What the stock layers share: their constructors' arguments become attributes, and then their configurations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eddyflow.keras import activations, constraints, initializers, regularizers
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.shapes import as_shapes
from eddyflow.keras.serialization import Config

# By the last word of an argument's name: the module that turns it from a name into an object, and back.
_KINDS: dict[str, Any] = {
    "activation": activations,
    "initializer": initializers,
    "regularizer": regularizers,
    "constraint": constraints,
}
_NOT_SETTINGS = ("self", "kwargs", "__class__", "name", "trainable")


def resolved(name: str, value: Any) -> Any:
    """A layer's argument, with the name of an activation, initializer, regularizer or constraint looked up."""
    kind = _KINDS.get(name.rpartition("_")[2])
    return value if kind is None else kind.get(value)


def serialized(name: str, value: Any) -> Any:
    """The inverse of `resolved`."""
    kind = _KINDS.get(name.rpartition("_")[2])
    return value if kind is None else kind.serialize(value)


def settings_in(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a constructor's `locals()` that `Layer` itself does not take."""
    return {name: value for name, value in arguments.items() if name not in _NOT_SETTINGS}


class StockLayer(Layer):
    """A layer whose configuration is the arguments that it keeps."""

    _setting_names: tuple[str, ...] = ()

    def _keep(self, arguments: dict[str, Any]) -> None:
        settings = settings_in(arguments)
        for name, value in settings.items():
            setattr(self, name, resolved(name, value))
        vars(self)["_setting_names"] = (*self._setting_names, *settings)

    def _weight(self, role: str, shape: Any, name: str | None = None, **options: Any) -> Any:
        """A weight with the settings `<role>_initializer`, `<role>_regularizer` and `<role>_constraint`."""
        kept = {kind: getattr(self, f"{role}_{kind}", None) for kind in ("initializer", "regularizer", "constraint")}
        return self.add_weight(name or role, shape, **{**kept, **options})

    def get_config(self) -> Config:
        return {**super().get_config(), **{name: serialized(name, getattr(self, name)) for name in self._setting_names}}

    if TYPE_CHECKING:  # The attributes that `_keep` sets.

        def __getattr__(self, name: str) -> Any: ...


class Elementwise(StockLayer):
    """A layer whose output has the shape and the mask of its input."""

    supports_masking = True

    def compute_output_shape(self, input_shape: Any) -> Any:
        return as_shapes(input_shape)

"""Lets the models of Keras 2.2.4 take the layers and optimizers of tf.keras."""

from __future__ import annotations

import sys
from functools import wraps
from importlib import import_module
from typing import Any

_ENGINE = "eddyflow.keras.engine.layer"


def _is_ours(value: Any, module: str = _ENGINE, kind: str = "Layer") -> bool:
    """A program that uses only Keras does not load tf.keras."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _bridge() -> Any:
    return import_module("eddyflow.keras.mixing.into_keras")


def _for_keras(layer: Any) -> Any:
    return _bridge().stand_in(layer) if _is_ours(layer) else layer


def _holds_ours(layer: Any) -> bool:
    held = vars(layer)
    inner = [*held.get("_layers", ()), *(held[name] for name in ("layer", "cell") if hasattr(held.get(name), "call"))]
    return _is_ours(layer) or "_stands_for" in held or any(map(_holds_ours, inner))


def _take_any_layers(kind: Any) -> None:
    """For a layer whose constructor takes another layer, or a list of them."""
    construct = kind.__init__

    def converted(value: Any) -> Any:
        is_mixed_list = isinstance(value, (list, tuple)) and any(map(_is_ours, value))
        return [_for_keras(each) for each in value] if is_mixed_list else _for_keras(value)

    @wraps(construct)
    def with_stand_ins(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *map(converted, args), **{name: converted(value) for name, value in kwargs.items()})

    kind.__init__ = with_stand_ins


def _adjust_layers(layers: Any) -> None:
    mirror, deserialize = layers.Bidirectional.__init__, layers.deserialize
    describe = layers.Bidirectional.get_config
    for kind in (layers.TimeDistributed, layers.RNN, layers.StackedRNNCells):
        _take_any_layers(kind)

    @wraps(mirror)
    def mirror_any_layer(self: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        mirror(self, getattr(layer, "_stands_for", layer), *args, **kwargs)
        self.forward_layer, self.backward_layer = _for_keras(self.forward_layer), _for_keras(self.backward_layer)

    @wraps(describe)
    def describe_any_layer(self: Any) -> Any:
        config = describe(self)
        if _is_ours(self.layer):
            config["layer"]["config"] = _for_keras(self.layer).get_config()
        return config

    @wraps(deserialize)
    def deserialize_any_layer(config: Any, custom_objects: Any = None) -> Any:
        settings = config.get("config") if isinstance(config, dict) else None
        is_ours = isinstance(settings, dict) and "tf_keras" in settings  # A stand-in's `get_config` adds it.
        return (_bridge().revived if is_ours else deserialize)(config, custom_objects)

    layers.Bidirectional.get_config = describe_any_layer
    layers.Bidirectional.__init__, layers.deserialize = mirror_any_layer, deserialize_any_layer


def adjust(keras: Any) -> None:
    """Wrap the places where Keras takes a layer or an optimizer."""
    if keras.__version__ != "2.2.4":
        return
    network, sequential = keras.engine.network.Network, keras.Sequential
    init_graph, assign, uses_phase = network._init_graph_network, network.__setattr__, network.uses_learning_phase
    add, get_optimizer = sequential.add, keras.optimizers.get

    @wraps(init_graph)
    def init_mixed_graph(self: Any, inputs: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        if _ENGINE not in sys.modules:
            init_graph(self, inputs, outputs, *args, **kwargs)
            return
        ends = [x for side in (inputs, outputs) for x in (side if isinstance(side, (list, tuple)) else [side])]
        with _bridge().marked_for_keras(ends):
            init_graph(self, inputs, outputs, *args, **kwargs)

    def assign_any_layer(self: Any, name: str, value: Any) -> None:
        if not _is_ours(value):
            assign(self, name, value)
            return
        assign(self, name, _for_keras(value))
        vars(self)[name] = value

    @wraps(add)
    def add_any_layer(self: Any, layer: Any) -> None:
        add(self, _for_keras(layer))

    @wraps(get_optimizer)
    def get_any_optimizer(identifier: Any) -> Any:
        is_ours = _is_ours(identifier, "eddyflow.keras.optimizers.base", "Optimizer")
        return identifier if is_ours else get_optimizer(identifier)

    _adjust_layers(keras.layers)
    network._init_graph_network, network.__setattr__ = init_mixed_graph, assign_any_layer
    # The layers of tf.keras do not say whether they read the learning phase.
    network.uses_learning_phase = property(lambda self: _holds_ours(self) or uses_phase.fget(self))
    sequential.add, keras.optimizers.get = add_any_layer, get_any_optimizer

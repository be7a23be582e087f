"""A layer that is made of layers: either a graph of calls from `Input`s to outputs, or a subclass with a `call`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.layers.dependence import dependents
from eddyflow.graph import graph_of, nest
from eddyflow.keras import __version__
from eddyflow.keras.backend.sessions import batch_get_value
from eddyflow.keras.backend.tensors import int_shape
from eddyflow.keras.engine import network_config, summary, topology
from eddyflow.keras.engine.inputs import InputLayer
from eddyflow.keras.engine.layer import Layer, call_signature
from eddyflow.keras.engine.nodes import KerasHistory, Node, call_context, history_of, mask_of, original_of
from eddyflow.keras.engine.op_layers import AddLoss, AddMetric, give_history
from eddyflow.keras.engine.shapes import map_shapes
from eddyflow.keras.engine.tracking import unique
from eddyflow.keras.serialization import Config, as_json_type, serialize_keras_object


def _unwrapped(tensors: Any) -> Any:
    return tensors[0] if isinstance(tensors, list) and len(nest.flatten(tensors)) == 1 else tensors


def _origin(tensor: Any) -> KerasHistory:
    origin = history_of(tensor)
    assert origin is not None
    return origin


class Network(Layer):
    """`Model` without training or saving."""

    _untracked = Layer._untracked | {"_nodes_by_depth", "_input_layers", "_output_layers", "_input_origins"}
    _untracked |= {"_output_origins", "inputs", "outputs", "_nested_inputs", "_nested_outputs"}
    _is_graph_network = False
    inputs: Any = ()
    outputs: Any = ()
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        graph = dict(zip(("inputs", "outputs"), args))
        graph.update({side: kwargs.pop(side) for side in ("inputs", "outputs") if side in kwargs})
        if len(graph) == len(args) == 1 and (args[0] is self or isinstance(args[0], str)):
            graph = {}  # Subclasses write `super().__init__(self)` or pass a name, and TensorFlow ignores both.
        if len(graph) == 1 or len(args) > 3:
            raise TypeError("A model takes both `inputs` and `outputs` and then a `name`, or only keywords.")
        kwargs.update(zip(["name"], args[2:]))
        if "_inbound_nodes" in vars(self):  # A subclass calls this again once it has made its graph.
            kwargs.setdefault("name", self.name)
        super().__init__(**kwargs)
        self._layers: list[Layer] = []
        self.inputs, self.outputs = [], []
        if graph:
            self._init_graph_network(graph["inputs"], graph["outputs"])

    # The graph of calls

    def _init_graph_network(self, inputs: Any, outputs: Any) -> None:
        self._nested_inputs, self._nested_outputs = _unwrapped(inputs), _unwrapped(outputs)
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        self._check_ends()
        self._input_origins: list[KerasHistory] = [_origin(tensor) for tensor in self.inputs]
        self._output_origins: list[KerasHistory] = [_origin(tensor) for tensor in self.outputs]
        self._input_layers = [origin.layer for origin in self._input_origins]
        self._output_layers = [origin.layer for origin in self._output_origins]
        self._nodes_by_depth, self._layers = self._map([origin.node for origin in self._output_origins])
        topology.check_names(self._layers)
        self.input_names = [layer.name for layer in self._input_layers]
        self.output_names = _distinct([layer.name for layer in self._output_layers])
        self._is_graph_network = self.built = self._call_makes_masks = True
        # The model's own first call, which leaves the outputs marked as its last layers'.
        own_call = Node(self, [], [])
        own_call.input_tensors, own_call.output_tensors = self._nested_inputs, self._nested_outputs
        if len(self._inbound_nodes) > 1:
            self._inbound_nodes[0] = self._inbound_nodes.pop()

    def _map(self, output_nodes: list[Node]) -> tuple[dict[int, list[Node]], list[Layer]]:
        return topology.map_network([origin.node for origin in self._input_origins], output_nodes)

    def _check_ends(self) -> None:
        if len(unique(self.inputs)) != len(self.inputs):
            raise ValueError(f"The same tensor appears more than once among the model's inputs: {self.inputs}")
        for tensor in self.inputs:
            origin = history_of(tensor)
            if origin is None or not isinstance(origin.layer, InputLayer):
                raise ValueError(
                    f"{tensor} cannot be an input of a {type(self).__name__}, because `tf.keras.Input` did not make it."
                )
        for tensor in self.outputs:
            if not give_history(tensor):
                raise ValueError(
                    f"{tensor} cannot be an output of a {type(self).__name__}, because it is not computed from "
                    "the result of any layer."
                )

    @property
    def _nodes(self) -> list[Node]:
        return topology.in_call_order(self._nodes_by_depth)

    def _insert(self, last_nodes: list[Node]) -> None:
        """Add calls that no output depends on, and those on the way to them, after all the others."""
        known = set(self._nodes)
        nodes_by_depth, layers = self._map(last_nodes)
        added = [node for node in topology.in_call_order(nodes_by_depth) if node not in known]
        for depth, node in zip(itertools.count(min(self._nodes_by_depth) - 1, -1), added):
            self._nodes_by_depth[depth] = [node]
        self._layers = unique([*self._layers, *layers])

    def _follows_from_inputs(self, tensor: Any) -> bool:
        """Whether a loss or metric can become part of the graph of calls."""
        if not self._is_graph_network or call_context.in_call or not give_history(tensor):
            return False
        try:
            self._map([_origin(tensor).node])
        except ValueError:  # It comes from another model's inputs.
            return False
        return True

    def _add_loss_tensor(self, loss: Any) -> None:
        if not self._follows_from_inputs(loss):
            super()._add_loss_tensor(loss)
            return
        self._insert([AddLoss(dtype=loss.dtype)(loss)._keras_history.node])

    def _add_metric_tensor(self, value: Any, metric: Any, name: str | None) -> None:
        if metric is not None or not self._follows_from_inputs(value):
            super()._add_metric_tensor(value, metric, name)
            return
        self._insert([AddMetric("mean", name, dtype=value.dtype)(value)._keras_history.node])

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        """Call the layers on `inputs` as they were called when the model was defined."""
        if not self._is_graph_network:
            raise NotImplementedError("This subclass of `Model` does not define `call`.")
        given = self._in_input_order(inputs)
        for tensor, each in zip(given, [] if mask is None else self._in_input_order(mask)):
            tensor._keras_mask = each
        computed = {(origin.node, 0): tensor for origin, tensor in zip(self._input_origins, given)}
        for node in self._nodes:
            if node.origins:
                call_again(node, node.outbound_layer, computed, training)
        results = [computed[origin.node, origin.tensor_index] for origin in self._output_origins]
        return nest.pack_sequence_as(self._nested_outputs, results)

    def _in_input_order(self, inputs: Any) -> list[Any]:
        is_by_name = isinstance(inputs, dict) and not isinstance(self._nested_inputs, dict)
        if is_by_name and set(self.input_names) <= inputs.keys():
            return [inputs[name] for name in self.input_names]
        given = nest.flatten(inputs)
        if len(given) != len(self.inputs):
            raise ValueError(f"The model {self.name} takes {len(self.inputs)} inputs, but got {len(given)}.")
        return given

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self._is_graph_network:
            return None
        with self._on_trial():
            return nest.map_structure(mask_of, self.call(inputs, mask=mask))

    def _placeholders(self, input_shape: Any) -> Any:
        if not self._is_graph_network:
            return super()._placeholders(input_shape)
        shapes = self._in_input_order(map_shapes(tf.TensorShape, input_shape))
        made = [tf.placeholder(tensor.dtype, shape) for tensor, shape in zip(self.inputs, shapes)]
        return nest.pack_sequence_as(self._nested_inputs, made)

    def build(self, input_shape: Any) -> None:
        """Make a subclassed model's weights, through a call on placeholders of floats."""
        is_in_own_call = call_context.layer is self
        if not self._is_graph_network and not is_in_own_call:
            if not isinstance(input_shape, (tuple, list, dict, tf.TensorShape)):
                raise ValueError(f"The input shape must be a tuple, list or TensorShape, not {input_shape!r}.")
            takes_training = "training" in call_signature(self.call).names
            with self._on_trial():
                self.call(self._placeholders(input_shape), **({"training": False} if takes_training else {}))
        self.built = True

    # Parts

    def _sublayers(self) -> list[Any]:
        return unique([*vars(self).get("_layers", ()), *super()._sublayers()])

    @property
    def layers(self) -> list[Any]:
        return [original_of(layer) for layer in self._sublayers()]

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer at `index` of `layers`, or else the one of this name."""
        layers = self.layers
        if index is not None:
            if index >= len(layers):
                raise ValueError(f"There is no layer {index}: the model has {len(layers)} layers.")
            return layers[index]
        if not name:
            raise ValueError("`get_layer` needs a `name` or an `index`.")
        for layer in layers:
            if layer.name == name:
                return layer
        raise ValueError(f"No such layer: {name}")

    @property
    def weights(self) -> list[Any]:
        """Layer by layer, and then the model's own."""
        return unique([*self._of_sublayers("weights"), *self._own_weights(True), *self._own_weights(False)])

    @property
    def trainable_weights(self) -> list[Any]:
        return unique(self._of_sublayers("trainable_weights") + self._own_weights(True)) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        untrained = self._of_sublayers("non_trainable_weights") + self._own_weights(False)
        frozen = [] if self.trainable else self._of_sublayers("trainable_weights") + self._own_weights(True)
        return unique(frozen + untrained)

    def get_weights(self) -> list[Any]:
        return batch_get_value(self.weights)

    @property
    def _checkpoint_dependencies(self) -> list[tuple[str, Any]]:
        named, weighted_numbers = [], itertools.count()
        for number, layer in enumerate(self._layers):
            edges = [f"layer-{number}", *([f"layer_with_weights-{next(weighted_numbers)}"] if layer.weights else [])]
            # The first edge names the keys. TensorFlow has no second for a layer that was added before it was built.
            named += [(edge, layer) for edge in (reversed(edges) if self._is_graph_network else edges)]
        return named + super()._checkpoint_dependencies

    @property
    def stateful(self) -> bool:
        return vars(self).get("_stateful", False) or any(getattr(layer, "stateful", False) for layer in self.layers)

    @stateful.setter
    def stateful(self, value: bool) -> None:
        vars(self)["_stateful"] = value

    def reset_states(self) -> None:
        """Zero the states of the stateful layers."""
        for layer in self.layers:
            if getattr(layer, "stateful", False) and hasattr(layer, "reset_states"):
                layer.reset_states()

    @property
    def state_updates(self) -> list[Any]:
        """The updates of the stateful layers, which also run outside training."""
        found: list[Any] = []
        for layer in self._sublayers():
            if getattr(layer, "stateful", False):
                found += layer.state_updates if isinstance(layer, Network) else layer.updates
        return unique(found)

    def _of_own_inputs(self, items: list[Any]) -> list[Any]:
        """Leaves out the losses, updates or results that come from the layers' calls in other models."""
        if not items:
            return []
        own = set(dependents(items, nest.flatten(self.inputs)))
        foreign = [
            placeholder
            for op in self._graph.get_operations()
            if op.type == "Placeholder" and hasattr(placeholder := op.outputs[0], "_keras_history")
        ]
        of_others = set(dependents(items, foreign))
        return [item for item in items if item in own or (_is_unconditional(item) and item not in of_others)]

    @property
    def _graph(self) -> tf.Graph:
        return graph_of([self._graph_anchor])

    @property
    def _graph_anchor(self) -> list[Any]:
        """Something of the model's graph, if it has one yet."""
        return (self.outputs or self.weights)[:1]

    @property
    def input_shape(self) -> Any:
        return nest.map_structure(int_shape, self._nested_inputs) if self._is_graph_network else super().input_shape

    @property
    def output_shape(self) -> Any:
        return nest.map_structure(int_shape, self._nested_outputs) if self._is_graph_network else super().output_shape

    # Descriptions

    def get_config(self) -> Config:
        if not self._is_graph_network:
            raise NotImplementedError(f"The subclassed model {self.name} has no configuration: it lacks `get_config`.")
        return network_config.describe(self)

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        if not {"layers", "input_layers", "output_layers"} <= config.keys():
            return cls(**config)  # A subclass's own `get_config` gave it.
        inputs, outputs, nodes = network_config.replay(config, custom_objects)
        model = cls(inputs=inputs, outputs=outputs, name=config.get("name"))
        model._insert_in_order(nodes, [entry["name"] for entry in config["layers"]])
        return model

    def _insert_in_order(self, nodes: list[Node], layer_names: list[str]) -> None:
        """Add those of `nodes` that no output depends on, and list the layers as the original did."""
        known = set(self._nodes)
        if others := [node for node in nodes if node not in known]:
            self._insert(others)
            self._layers.sort(key=lambda layer: layer_names.index(layer.name) if layer.name in layer_names else 0)

    def _updated_config(self) -> Config:
        return {**serialize_keras_object(self), "keras_version": __version__, "backend": "tensorflow"}

    def to_json(self, **kwargs: Any) -> str:
        """The model's architecture as JSON. The arguments go to `json.dumps`."""
        return json.dumps(self._updated_config(), default=as_json_type, **kwargs)

    def to_yaml(self, **kwargs: Any) -> str:
        """The model's architecture as YAML of plain data. The arguments go to `yaml.dump`."""
        import yaml

        return yaml.safe_dump(json.loads(self.to_json()), **kwargs)

    def summary(
        self,
        line_length: int | None = None,
        positions: Sequence[float] | None = None,
        print_fn: Callable[[str], Any] | None = None,
    ) -> None:
        """Print a table of the layers, their outputs' shapes and their numbers of parameters."""
        if not self.built:
            raise ValueError("The model is not built. Call `build()`, `fit()` or the model itself first.")
        summary.print_summary(self, line_length, positions, print_fn)


def call_again(node: Node, layer: Layer, computed: dict[tuple[Node, int], Any], training: Any = None) -> None:
    """Call `layer` as `node` records. `computed` maps each output of a node to its new tensor, and gets this one's."""

    def renewed(value: Any) -> Any:
        origin = node.origins.get(id(value))
        return value if origin is None else computed[origin.node, origin.tensor_index]

    arguments = nest.map_structure(renewed, node.arguments)
    given = arguments.get("training")
    is_learning_phase = isinstance(given, tf.Tensor) and given.op.name == "keras_learning_phase"
    if training is not None and (given is None or is_learning_phase):
        arguments["training"] = training
    outputs = layer(nest.map_structure(renewed, node.input_tensors), **arguments)
    computed.update({(node, position): output for position, output in enumerate(nest.flatten(outputs))})


def _is_unconditional(item: Any) -> bool:
    return getattr(item, "_unconditional_loss", True) and getattr(item, "_unconditional_update", True)


def _distinct(names: list[str]) -> list[str]:
    """A layer that gives several outputs names them `layer`, `layer_1` and so on."""
    chosen: list[str] = []
    for name in names:
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        chosen.append(next(each for each in candidates if each not in chosen))
    return chosen

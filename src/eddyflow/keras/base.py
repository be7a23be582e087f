"""tf.keras's rules for a layer: it finds its own sublayers and output shapes, and takes any nest of arguments."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import keras
import numpy as np
from keras import backend as K
from keras.utils.generic_utils import has_arg, object_list_uid

import eddyflow.v1 as tf
from eddyflow.api.layers.base import snake_case
from eddyflow.graph import nest
from eddyflow.keras import initializers

# Keras's own records, which mention layers and variables that are not parts of this one.
_RECORDS = {
    "_collected_trainable_weights",
    "_inbound_nodes",
    "_outbound_nodes",
    "_recorded",
    "_states",
    "metrics",
    "stateful_metric_functions",
    "weighted_metrics",
}
_enclosing = threading.local()


def default_name(kind: type) -> str:
    stem = snake_case(kind.__name__)
    number = K.get_uid(f"tf.keras.{stem}") - 1
    return f"{stem}_{number}" if number else stem


def unique(items: Iterable[Any]) -> list[Any]:
    return list({id(item): item for item in items}.values())


def tensors_in(structure: Any) -> list[Any]:
    return [leaf for leaf in nest.flatten(structure) if K.is_tensor(leaf)]


def mask_of(tensor: Any) -> Any:
    if not hasattr(tensor, "_keras_history"):
        return None
    layer, node, position = tensor._keras_history
    return layer._inbound_nodes[node].output_masks[position]


def _is_stock(method: Any) -> bool:
    return method.__module__.startswith(("keras.", "eddyflow.keras.recurrent"))


def _sizes(tensor: Any) -> Any:
    return None if tensor.shape.ndims is None else tuple(tensor.shape.as_list())


class Layer(keras.layers.Layer):
    """Comes after each Keras class in an adapted layer's bases, so it is what their `super()` reaches."""

    built: bool
    _trainable_weights: list[Any]
    _non_trainable_weights: list[Any]
    _trainable = True
    _has_built = False
    _current_inputs: Any = None

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, dynamic: bool = False, **kwargs: Any
    ) -> None:
        if dynamic:
            raise NotImplementedError("A dynamic layer needs eager execution, which is not supported.")
        kwargs.pop("autocast", None)
        if "activity_regularizer" in kwargs:
            self.activity_regularizer = keras.regularizers.get(kwargs.pop("activity_regularizer"))
        self._given_dtype = dtype and tf.as_dtype(dtype).name
        self.dtype = self._given_dtype or K.floatx()
        super().__init__(trainable=trainable, name=name or default_name(type(self)), dtype=self.dtype, **kwargs)

    # Parts

    def _held(self, kinds: Any) -> list[Any]:
        """The objects of `kinds` in attributes, directly or in lists and dictionaries."""
        values = [value for name, value in vars(self).items() if name not in _RECORDS]
        return unique(leaf for leaf in _leaves(values) if isinstance(leaf, kinds))

    def _family(self) -> list[Any]:
        found = {self}
        for layer in (pending := [self]):
            for inner in Layer._held(layer, (keras.layers.Layer, tf.layers.Layer)):
                if inner not in found:
                    found.add(inner)
                    pending.append(inner)
        return pending

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = value
        for layer in self._sublayers():
            layer.trainable = value

    def _sublayers(self) -> list[Any]:
        return self._held((keras.layers.Layer, tf.layers.Layer))

    def _weights(self, trainable: bool) -> list[Any]:
        own = [
            variable
            for variable in self._held(tf.Variable)
            if trainable
            == (
                variable in self._trainable_weights
                or variable.trainable
                and variable not in self._non_trainable_weights
            )
        ]
        inner = (layer.trainable_weights if trainable else layer.non_trainable_weights for layer in self._sublayers())
        return unique([*own, *nest.flatten(list(inner))])

    @property
    def trainable_weights(self) -> list[Any]:
        return self._weights(True) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        return self._weights(False) if self.trainable else self._weights(True) + self._weights(False)

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        partitioner: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
    ) -> Any:
        if partitioner is not None:
            raise NotImplementedError("The weights of a tf.keras layer cannot have a partitioner.")
        dtype = tf.as_dtype(dtype or getattr(self, "dtype", None) or K.floatx())
        trainable = synchronization != tf.VariableSynchronization.ON_READ if trainable is None else trainable
        initializer = initializers.seeded_by_graph(initializer or ("glorot_uniform" if dtype.is_floating else "zeros"))
        sizes = tuple(tf.TensorShape(() if shape is None else shape).as_list())
        options = {"dtype": dtype} if "dtype" in inspect.signature(initializer).parameters else {}
        weight = tf.Variable(
            lambda: initializer(sizes, **options),
            trainable,
            name=name,
            dtype=dtype,
            constraint=keras.constraints.get(constraint),
            use_resource=use_resource is not False,
        )
        (self._trainable_weights if trainable else self._non_trainable_weights).append(weight)
        if regularizer is not None:
            with tf.init_scope():
                keras.layers.Layer.add_loss(self, keras.regularizers.get(regularizer)(weight))
        return weight

    add_variable = add_weight

    # Updates and losses. Those made during a call, by this layer or one inside it, belong to that call's inputs.

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        super().add_loss(_computed(losses), self._current_inputs or inputs)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        super().add_update(_computed(updates), self._current_inputs or inputs)

    def _gathered(self, kind: str, unconditional: bool = False) -> list[Any]:
        layers = [layer for layer in self._family() if kind == "losses" or layer.trainable or layer.stateful]
        return unique(
            item
            for layer in layers
            for item in (
                getattr(layer, f"_per_input_{kind}", {None: getattr(layer, f"_{kind}")}).get(None, ())
                if unconditional
                else getattr(layer, f"_{kind}")
            )
        )

    def _gathered_for(self, kind: str, inputs: Any) -> list[Any]:
        if inputs is None:
            return self._gathered(kind, unconditional=True)
        made = vars(self).get("_recorded", {}).get(object_list_uid(tensors_in(inputs)), ())
        return [item for item in self._gathered(kind) if id(item) in made]

    updates = property(lambda self: self._gathered("updates"))
    losses = property(lambda self: self._gathered("losses"))

    def get_updates_for(self, inputs: Any) -> list[Any]:
        return self._gathered_for("updates", inputs)

    def get_losses_for(self, inputs: Any) -> list[Any]:
        return self._gathered_for("losses", inputs)

    def _effects(self) -> set[int]:
        return {id(item) for layer in self._family() for item in (*layer._updates, *layer._losses)}

    # Calls

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = nest.map_structure(self._as_input, inputs)
        sources = tensors_in(inputs)
        kwargs.update(zip(list(inspect.signature(self.call).parameters)[1:], args))
        masks = nest.map_structure(mask_of, inputs)
        before = self._effects()
        with tf.name_scope(self.name):
            self._build_once(inputs, sources)
            outputs = self._traced(inputs, sources, masks, dict(kwargs))
        unconditional = [*self._gathered("updates", True), *self._gathered("losses", True)]
        made = self._effects() - before - set(map(id, unconditional))
        self.__dict__.setdefault("_recorded", {}).setdefault(object_list_uid(sources), set()).update(made)
        self._connect(inputs, outputs, masks, kwargs)
        return outputs

    apply = __call__

    def _as_input(self, value: Any) -> Any:
        return tf.convert_to_tensor(value) if isinstance(value, (np.ndarray, float, int)) else value

    def _build_once(self, inputs: Any, sources: list[Any]) -> None:
        if self.input_spec:
            self.assert_input_compatibility(sources)
        if self.built or self._has_built:
            return
        if sources and sources[0].dtype.is_floating and not vars(self).get("_given_dtype"):
            self.dtype = sources[0].dtype.base_dtype.name
        shape = (
            (lambda x: getattr(x, "_keras_shape", None) or _sizes(x)) if _is_stock(self.build) else (lambda x: x.shape)
        )
        shapes = [shape(x) if K.is_tensor(x) else None for x in nest.flatten(inputs)]
        self.build(
            shapes if _is_stock(self.build) and isinstance(inputs, tuple) else nest.pack_sequence_as(inputs, shapes)
        )
        self.built = self._has_built = True
        if self._initial_weights is not None:
            self.set_weights(self._initial_weights)

    def _traced(self, inputs: Any, sources: list[Any], masks: Any, kwargs: dict[str, Any]) -> Any:
        outer = getattr(_enclosing, "training", None)
        training = outer if kwargs.get("training") is None else kwargs["training"]
        if training is not None and has_arg(self.call, "training", accept_all=not _is_stock(self.call)):
            kwargs["training"] = training
        elif not has_arg(self.call, "training"):
            kwargs.pop("training", None)
        if kwargs.get("mask") is None and tensors_in(masks) and has_arg(self.call, "mask"):
            kwargs["mask"] = masks
        if _is_stock(self.call) and isinstance(inputs, tuple):
            inputs = list(inputs)
        _enclosing.training, self._current_inputs = training, sources
        try:
            outputs = self.call(inputs, **kwargs)
            if outputs is None:
                raise ValueError(f"The `call` of the layer {self.name} must return tensors, not None.")
            if getattr(self, "activity_regularizer", None) is not None:
                self.add_loss(
                    [self.activity_regularizer(y) / tf.cast(tf.shape(y)[0], y.dtype) for y in tensors_in(outputs)]
                )
        finally:
            _enclosing.training, self._current_inputs = outer, None
        # Each output will be marked as this call's, so none may be a tensor that others use too.
        return nest.map_structure(
            lambda y: tf.identity(y) if isinstance(y, tf.Variable) or any(y is x for x in sources) else y, outputs
        )

    def _connect(self, inputs: Any, outputs: Any, masks: Any, arguments: dict[str, Any]) -> None:
        """Record the call as a node, which is what Keras builds models from."""
        sources, results = tensors_in(inputs), tensors_in(outputs)
        passed_on = [mask_of(y) for y in results]
        if not tensors_in(passed_on) and self._makes_masks():
            made = nest.flatten(self.compute_mask(inputs, masks))
            passed_on = made if len(made) == len(results) else made[:1] * len(results)
        if any(None in (_sizes(y) or (0, None))[1:] for y in results):
            self._sharpen(inputs, results)
        # A recurrent layer gives its states both as inputs and as arguments.
        arguments = {
            name: value
            for name, value in arguments.items()
            if not (name in ("initial_state", "constants") and len(sources) > 1)
        }
        self._add_inbound_node(
            sources,
            results,
            [mask_of(x) for x in sources],
            passed_on,
            [_sizes(x) for x in sources],
            [_sizes(y) for y in results],
            arguments,
        )
        self._inbound_nodes[-1].structure = inputs

    def _makes_masks(self) -> bool:
        return self.supports_masking or type(self).compute_mask is not keras.layers.Layer.compute_mask

    def _sharpen(self, inputs: Any, results: list[Any]) -> None:
        """Keras's own layers may know sizes that their ops do not."""
        if _is_stock(self.compute_output_shape) and _is_stock(self.call):
            self._set_stock_shapes(inputs, results)

    def _set_stock_shapes(self, inputs: Any, results: list[Any]) -> None:
        shapes = [_sizes(x) for x in tensors_in(inputs)]
        if None not in shapes:
            known = self.compute_output_shape(shapes if nest.is_nested(inputs) else shapes[0])
            for result, sizes in zip(results, known if isinstance(known, list) else [known]):
                if result.shape.is_compatible_with(sizes):
                    result.set_shape(sizes)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by a call on placeholders."""
        many = isinstance(input_shape, list) and not isinstance(input_shape[-1], int)
        inputs = [
            K.placeholder(shape, dtype=getattr(self, "dtype", None))
            for shape in (input_shape if many else [input_shape])
        ]
        shapes = [_sizes(y) for y in tensors_in(self(inputs if many else inputs[0]))]
        self._inbound_nodes.pop()
        return shapes[0] if len(shapes) == 1 else shapes


def _leaves(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        if isinstance(value, (list, tuple, dict)):
            yield from _leaves(value.values() if isinstance(value, dict) else value)
        else:
            yield value


def _computed(items: Any) -> list[Any]:
    """Losses and updates may be given as functions that make them."""
    return [item() if callable(item) else item for item in nest.flatten(items) if item is not None]


@cache
def adapted(kind: Any) -> Any:
    """The tf.keras class for a Keras layer class."""
    positions = [
        parameter.name
        for parameter in inspect.signature(kind).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        # Keras would read positional arguments as Keras 1's: Conv2D(8, 3, 2) as a 3 x 2 kernel.
        if len(args) > len(positions):
            raise TypeError(f"{kind.__name__} takes at most {len(positions)} positional arguments")
        if kwargs.get("input_shape") is not None:
            kwargs["input_shape"] = tuple(tf.TensorShape(kwargs["input_shape"]).as_list())
        kind.__init__(self, **dict(zip(positions, args)), **kwargs)

    shared = {name: vars(Layer)[name] for name in ("updates", "losses", "get_updates_for", "get_losses_for")}
    return type(kind.__name__, (kind, Layer), {**shared, "__init__": __init__, "__module__": "eddyflow.keras.layers"})

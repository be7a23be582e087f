"""`tf.keras.layers.Layer`."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.autograph.conversion import where_needed
from eddyflow.api.layers.base import snake_case, weight_is_trainable
from eddyflow.api.layers.dependence import dependents
from eddyflow.api.layers.input_spec import assert_input_compatibility
from eddyflow.api.state.modules import Module
from eddyflow.graph import Composite, Graph, graph_of, nest
from eddyflow.keras import constraints, initializers, regularizers
from eddyflow.keras.backend import sessions, settings
from eddyflow.keras.backend.numerics import training_flag
from eddyflow.keras.engine.nodes import Connected, Node, call_context, history_of, mask_of, set_mask, tensors_in
from eddyflow.keras.engine.shapes import as_shapes, map_shapes
from eddyflow.keras.engine.tracking import Tracking, leaves, unique
from eddyflow.keras.engine.weights import new_weight
from eddyflow.keras.serialization import Config

_KEYWORDS = {"input_shape", "batch_input_shape", "batch_size", "weights", "activity_regularizer", "autocast"}


def default_name(kind: type) -> str:
    """`dense`, then `dense_1`, and so on in each graph."""
    stem = snake_case(kind.__name__)
    number = settings.get_uid(stem) - 1
    return f"{stem}_{number}" if number else stem


class _Signature(NamedTuple):
    """The parameters of a `call` after the inputs."""

    names: list[str]
    takes_any_keyword: bool

    def takes(self, name: str) -> bool:
        return name in self.names or self.takes_any_keyword


@functools.lru_cache(maxsize=512)
def _signature_of(function: Callable[..., Any], skipped: int) -> _Signature:
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return _Signature(
        named, any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())
    )


def call_signature(call: Any) -> _Signature:
    """Of a layer's or cell's bound `call`."""
    return _signature_of(call.__func__, 2) if inspect.ismethod(call) else _signature_of(call, 1)


def _as_tensor(value: Any) -> Any:
    return tf.convert_to_tensor(value) if isinstance(value, (np.ndarray, float, int)) else value


class Layer(Tracking, Connected, Module):
    """Subclasses make their weights in `build`, which runs before the first `call`.

    A layer owns the layers and variables in its attributes. Unless it is given a `dtype`, it takes its first input's.
    AutoGraph rewrites a `call` that branches on a tensor. `dynamic=True`, which needs eager execution, is refused.
    """

    _untracked = Tracking._untracked | {"_inbound_nodes", "_outbound_nodes", "input_spec", "_metrics"}
    _TF_MODULE_IGNORED_PROPERTIES = frozenset({"_tracked_by_name", "_planned_outputs", "_trainable_when_compiled"})
    built = False
    stateful = False
    supports_masking = False
    input_spec: Any = None
    dynamic = False
    _trainable = True
    _dtype: str | None = None
    _dtype_is_inferred = False
    _activity_regularizer: Any = None
    _initial_weights: Any = None
    _call_makes_masks = False  # Whether `call` leaves the outputs with their masks, so `compute_mask` is not asked.

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, dynamic: bool = False, **kwargs: Any
    ) -> None:
        for keyword in kwargs.keys() - _KEYWORDS:
            raise TypeError("Keyword argument not understood:", keyword)
        if dynamic:
            raise NotImplementedError("A dynamic layer needs eager execution, which is not supported.")
        self._name, self._trainable = name or default_name(type(self)), trainable
        self._dtype = None if dtype is None else tf.as_dtype(dtype).base_dtype.name
        self._weight_lists()
        vars(self).update(
            _inbound_nodes=[],
            _outbound_nodes=[],
            _updates=[],
            _losses=[],
            _callable_losses=[],
            _metrics=[],
            _metric_results=[],
            _initial_weights=kwargs.get("weights"),
        )
        if kwargs.get("activity_regularizer") is not None:
            self.activity_regularizer = kwargs["activity_regularizer"]
        if kwargs.get("batch_input_shape") is not None:
            self._batch_input_shape = tuple(tf.TensorShape(kwargs["batch_input_shape"]).as_list())
        elif kwargs.get("input_shape") is not None:
            self._batch_input_shape = (kwargs.get("batch_size"), *tf.TensorShape(kwargs["input_shape"]).as_list())

    _batch_input_shape: Any
    _updates: list[Any]
    _losses: list[Any]
    _callable_losses: list[Callable[[], Any]]
    _metrics: list[Any]
    _metric_results: list[tuple[Any, Any]]  # For each `add_metric`: the metric, and its result after that update.

    # Settings

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, value: str) -> None:
        self._name = value

    @property
    def dtype(self) -> Any:
        return self._dtype

    @dtype.setter
    def dtype(self, value: Any) -> None:
        self._dtype, self._dtype_is_inferred = value and tf.as_dtype(value).name, False

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = value
        for layer in self._sublayers():
            layer.trainable = value

    @property
    def activity_regularizer(self) -> Any:
        return self._activity_regularizer

    @activity_regularizer.setter
    def activity_regularizer(self, value: Any) -> None:
        self._activity_regularizer = regularizers.get(value)

    @property
    def batch_input_shape(self) -> tuple[int | None, ...]:
        return self._batch_input_shape

    _compute_dtype = property(lambda self: self._dtype)
    name_scope = property(lambda self: tf.name_scope(self.name))
    submodules = property(lambda self: tuple(self._family()[1:]))

    def get_config(self) -> Config:
        """The arguments that make this layer again, without its weights. Subclasses add their own."""
        config = {"name": self.name, "trainable": self.trainable}
        if hasattr(self, "_batch_input_shape"):
            config["batch_input_shape"] = self._batch_input_shape
        return {**config, "dtype": self.dtype}

    @classmethod
    def from_config(cls, config: Config) -> Any:
        """The inverse of `get_config`."""
        return cls(**config)

    # Weights

    def _family(self) -> list[Any]:
        """This layer and all those inside it."""
        family, seen = [self], {id(self)}
        for layer in family:
            inner = [each for each in layer._sublayers() if id(each) not in seen] if isinstance(layer, Layer) else []
            seen.update(map(id, inner))
            family += inner
        return family

    def _of_sublayers(self, attribute: str) -> list[Any]:
        return [item for layer in self._sublayers() for item in getattr(layer, attribute, ())]

    @property
    def trainable_weights(self) -> list[Any]:
        if not self.trainable:
            return []
        return unique(self._own_weights(True) + self._of_sublayers("trainable_weights"))

    @property
    def non_trainable_weights(self) -> list[Any]:
        if self.trainable:
            return unique(self._own_weights(False) + self._of_sublayers("non_trainable_weights"))
        return unique(self._own_weights(True) + self._own_weights(False) + self._of_sublayers("weights"))

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)

    def _share_dtype_with(self, inner: Any) -> None:
        """For a layer that this one builds without calling it, and that so has no input to take its type from."""
        if isinstance(inner, Layer) and inner.dtype is None:
            inner._dtype = self._weight_dtype().name

    def _weight_dtype(self) -> tf.DType:
        if self._dtype is None:
            self._dtype = settings.floatx()
        dtype = tf.as_dtype(self._dtype)
        is_unfit = self._dtype_is_inferred and not (dtype.is_floating or dtype.is_complex)
        return tf.as_dtype(settings.floatx()) if is_unfit else dtype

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
        synchronization: Any = tf.VariableSynchronization.AUTO,
        aggregation: Any = tf.VariableAggregation.NONE,
        **kwargs: Any,
    ) -> Any:
        """Make a variable that belongs to this layer. With a `partitioner`, its parts are the weights."""
        for keyword in kwargs.keys() - {"getter", "collections", "experimental_autocast", "caching_device"}:
            raise TypeError("Unknown keyword argument:", keyword)
        dtype = self._weight_dtype() if dtype is None else tf.as_dtype(dtype).base_dtype
        trainable = weight_is_trainable(trainable, synchronization)
        if initializer is None and not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
            raise ValueError(
                f"Layer {self.name} has no default initializer for dtype {dtype.name}: give one for the weight {name}."
            )
        if initializer is None:
            initializer = "glorot_uniform" if dtype.is_floating else "zeros"
        weight = kwargs.get("getter", new_weight)(
            name=name,
            shape=() if shape is None else shape,
            dtype=dtype,
            initializer=initializers.get(initializer),
            trainable=trainable,
            constraint=constraints.get(constraint),
            partitioner=partitioner,
            use_resource=use_resource is not False,
            collections=kwargs.get("collections"),
            synchronization=synchronization or tf.VariableSynchronization.AUTO,
            aggregation=aggregation or tf.VariableAggregation.NONE,
        )
        if name is not None:
            self._track_trackable(weight, name, overwrite=name not in vars(self))
        regularizer = regularizers.get(regularizer)
        for part in leaves(weight):
            self._adopt(part, trainable)
            if regularizer is not None:
                self._callable_losses.append(functools.partial(_penalty, regularizer, part))
        return weight

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        """`add_weight` under its older name."""
        return self.add_weight(*args, **kwargs)

    def get_weights(self) -> list[np.ndarray]:
        """The values of `weights`."""
        return sessions.batch_get_value(self.weights)

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Give `weights` these values. Nothing changes if one does not fit."""
        variables = self.weights
        if len(variables) != len(weights):
            raise ValueError(
                f"Layer '{self.name}' has {len(variables)} weights, but `set_weights` got {len(weights)} arrays."
            )
        for variable, value in zip(variables, weights):
            if not variable.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"An array of shape {np.shape(value)} does not fit the layer's weight of shape {variable.shape}."
                )
        sessions.batch_set_value(zip(variables, weights))

    def count_params(self) -> int:
        """The number of elements in the weights."""
        if not self.built:
            raise ValueError(
                f"Build the layer {self.name} before `count_params`: until then it has no weights to count."
            )
        return sum(weight.shape.num_elements() for weight in unique(self.weights))

    # Losses, updates and metrics. A loop body that is traced again takes back those that it added.

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Add tensors, or functions that give them, to the loss of any model that holds this layer."""
        for loss in nest.flatten(losses):
            if callable(loss):
                self._callable_losses.append(loss)
            elif loss is not None:
                self._add_loss_tensor(_as_loss(loss, unconditional=inputs is None))

    def _add_loss_tensor(self, loss: Any) -> None:
        loss.graph.journal.append(self._losses, loss)

    @property
    def losses(self) -> list[Any]:
        """The losses of every call so far, the weights' penalties, and those of the layers inside."""
        computed = (function() for function in self._callable_losses)
        return [*self._losses, *(_as_loss(x) for x in computed if x is not None), *self._of_sublayers("losses")]

    def get_losses_for(self, inputs: Any) -> list[Any]:
        """The losses that were added for `inputs`, or for None those that were added for no inputs."""
        wanted = [loss for loss in self.losses if getattr(loss, "_unconditional_loss", True) == (inputs is None)]
        return wanted if inputs is None else dependents(wanted, nest.flatten(inputs))

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Add ops, or functions that give them, to each training step of any model that holds this layer."""
        del inputs  # Whether an update depends on the inputs is read from the graph.
        calls = [call_context.inputs] if call_context.in_call else [node.input_tensors for node in self._inbound_nodes]
        for update in updates if isinstance(updates, list) else [updates]:
            update = update() if callable(update) else update
            if isinstance(update, tuple):
                update = tf.assign(*update)
            if update is None:
                continue
            if not isinstance(update, tf.Operation):
                update = tf.convert_to_tensor(update).op
            vars(update)["_unconditional_update"] = not dependents([update], nest.flatten(calls))
            update.graph.journal.append(self._updates, update)

    @property
    def updates(self) -> list[Any]:
        """The updates of every call so far, with those of the layers inside. A frozen layer has none."""
        if not self.trainable and not self.stateful:
            return []
        return unique(self._updates + self._of_sublayers("updates"))

    def get_updates_for(self, inputs: Any) -> list[Any]:
        """The updates that depend on `inputs`, or for None those that depend on no call's inputs."""
        wanted = [each for each in self.updates if getattr(each, "_unconditional_update", False) == (inputs is None)]
        return wanted if inputs is None else dependents(wanted, nest.flatten(inputs))

    def add_metric(self, value: Any, aggregation: str | None = None, name: str | None = None) -> None:
        """Let a model that holds this layer report the mean of `value`, or `value` if it is a `Metric`'s result."""
        if aggregation not in (None, "mean"):
            raise ValueError(f"`add_metric` can aggregate by 'mean' alone, and got aggregation={aggregation!r}.")
        metric = getattr(value, "_metric_obj", None)
        if metric is None and name is None:
            raise ValueError("This metric has no name: pass `name=` to `add_metric`.")
        if metric is None and aggregation is None:
            raise ValueError("Give aggregation='mean', or add the result of calling a `Metric`.")
        self._add_metric_tensor(value, metric, name)

    def _add_metric_tensor(self, value: Any, metric: Any, name: str | None) -> None:
        if metric is None:
            metric = next((each for each in self._metrics if each.name == name), None) or tf.keras.metrics.Mean(name)
            value = metric(value)
        if not any(metric is each for each in self._metrics):
            self._metrics.append(metric)
        value.graph.journal.append(self._metric_results, (metric, value))

    @property
    def metrics(self) -> list[Any]:
        """The metrics of `add_metric`, here and in the layers inside."""
        assigned = [layer for layer in self._sublayers() if any(layer is metric for metric in self._metrics)]
        inner = (Layer.metrics.fget(layer) for layer in self._sublayers() if isinstance(layer, Layer))  # type: ignore[attr-defined]
        return unique([*assigned, *self._metrics, *(metric for metrics in inner for metric in metrics)])

    # Calls

    def build(self, input_shape: Any) -> None:
        """Make the weights. `input_shape` is a TensorShape, or a nest of them like the inputs."""
        del input_shape  # For subclasses.
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The layer's computation."""
        del args, kwargs  # For subclasses.
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The outputs' masks. By default a layer that `supports_masking` passes on those of its inputs."""
        del inputs  # For subclasses.
        if not self.supports_masking and any(each is not None for each in nest.flatten(mask)):
            raise TypeError(f"The mask {mask} reached layer {self.name}, which does not support masking.")
        return mask if self.supports_masking else None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if "_inbound_nodes" not in vars(self):
            raise RuntimeError(f"The `__init__` of {type(self).__name__} must call `super().__init__()`.")
        if any(isinstance(x, (np.ndarray, float, int)) for x in nest.flatten(inputs)):
            inputs = nest.map_structure(_as_tensor, inputs)
        signature = call_signature(self.call)
        given = {**dict(zip(signature.names, args)), **kwargs}
        if not call_context.in_call:
            _op_layers().connect_plain_ops(inputs, given)
        with _graph_of(inputs).as_default():
            masks = nest.map_structure(mask_of, inputs) if given.get("mask") is None else given["mask"]
            training = self._training_for(given.get("training"))
            supplied = {"mask": masks if tensors_in(masks) else None, "training": training}
            args, kwargs = _with_supplied(signature, args, kwargs, supplied)
            assert_input_compatibility(self.input_spec, inputs, self.name)
            with call_context.enter(self, inputs, training), tf.name_scope(self.name):
                self._maybe_build(inputs)
                outputs = self._run_call(inputs, args, kwargs)
                if outputs is None:
                    raise ValueError(
                        f"`call` of layer {self.name} returned None. It has to return one or more tensors."
                    )
                outputs = self._record_call(inputs, outputs, given)
                self._add_activity_losses(inputs, outputs)
                self._set_masks(inputs, outputs, masks)
            self._called(inputs, outputs)
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The same as calling the layer."""
        return self(inputs, *args, **kwargs)

    def _run_call(self, inputs: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if type(self).call.__module__.startswith("eddyflow."):
            return self.call(inputs, *args, **kwargs)
        return where_needed(self.call)(inputs, *args, **kwargs)

    def _called(self, inputs: Any, outputs: Any) -> None:
        """Told of each finished call."""

    def _training_for(self, given: Any) -> Any:
        """What the caller says, or else the layer around, or else the learning phase if something has set that up."""
        if given is not None:
            return given
        if call_context.training is not None:
            return call_context.training
        return settings.existing_learning_phase(tf.get_default_graph())

    def _maybe_build(self, inputs: Any) -> None:
        if not self.built:
            flat = nest.flatten(inputs)
            if self._dtype is None and flat and isinstance(getattr(flat[0], "dtype", None), tf.DType):
                self._dtype, self._dtype_is_inferred = flat[0].dtype.base_dtype.name, True
            has_shapes = all(hasattr(x, "shape") for x in flat)
            self._build_for_call(nest.map_structure(lambda x: x.shape, inputs) if has_shapes else None)
            self.built = True
        if self._initial_weights is not None:
            weights, vars(self)["_initial_weights"] = self._initial_weights, None
            self.set_weights(weights)

    def _build_for_call(self, input_shape: Any) -> None:
        self.build(input_shape)

    def _record_call(self, inputs: Any, outputs: Any, arguments: dict[str, Any]) -> Any:
        sources = tensors_in(inputs)
        is_connected = any(map(history_of, tensors_in([inputs, arguments])))

        def own(output: Any) -> Any:
            """The outputs will be marked as this call's, so none may be a tensor that others use too."""
            if not any(output is source for source in sources) or isinstance(output, Composite):
                return output
            copied = tf.identity(output)
            copied._keras_mask = mask_of(output) if self._call_makes_masks else None
            return copied

        if is_connected:
            outputs = nest.map_structure(own, outputs)
            Node(self, inputs, outputs, arguments)
        elif self._plain_call is None:
            self._plain_call = inputs, outputs
        return outputs

    def _add_activity_losses(self, inputs: Any, outputs: Any) -> None:
        if self._activity_regularizer is None:
            return
        with tf.name_scope("ActivityRegularizer"):
            for output in tensors_in(outputs):
                loss = tf.convert_to_tensor(self._activity_regularizer(output))
                self.add_loss(loss / tf.cast(tf.shape(output)[0], loss.dtype), inputs)

    def _set_masks(self, inputs: Any, outputs: Any, input_masks: Any) -> None:
        flat = nest.flatten(outputs)
        masks = [mask_of(output) for output in flat]
        if not self._call_makes_masks and any(mask is None for mask in masks):
            computes_masks = self.supports_masking or type(self).compute_mask is not Layer.compute_mask
            computed = self.compute_mask(inputs, input_masks) if computes_masks else None
            masks = [None] * len(flat) if computed is None else nest.flatten(computed)
        for output, mask in zip(flat, masks):
            if isinstance(output, (tf.Tensor, Composite)):
                set_mask(output, mask)

    # Shapes

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """Calls within it may build layers, but leave no losses, updates or metrics' results."""
        records = ("_losses", "_updates", "_metric_results")
        lengths = {(id(layer), name): len(getattr(layer, name, ())) for layer in self._family() for name in records}
        uncalled = [layer for layer in self._family() if getattr(layer, "_plain_call", True) is None]
        with call_context.enter(self, None, None):
            yield
        for layer in self._family():
            for name in records if isinstance(layer, Layer) else ():
                del getattr(layer, name)[lengths.get((id(layer), name), 0) :]
        for layer in uncalled:
            layer._plain_call = None

    def _placeholders(self, input_shape: Any) -> Any:
        dtype = self.dtype or settings.floatx()
        return map_shapes(lambda shape: tf.placeholder(dtype, shape), input_shape)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The outputs' TensorShapes. By default they are found by a call on placeholders, which builds the layer."""
        with self._on_trial():
            outputs = self(self._placeholders(input_shape))
        return nest.map_structure(lambda output: output.shape, outputs)

    def compute_output_signature(self, input_signature: Any) -> Any:
        """The outputs' TensorSpecs for the inputs' ones."""
        specs = nest.flatten(input_signature)
        if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
            raise TypeError(f"Each entry of the signature has to be a TensorSpec: {input_signature}")
        shapes = as_shapes(self.compute_output_shape(nest.map_structure(lambda spec: spec.shape, input_signature)))
        return nest.map_structure(lambda shape: tf.TensorSpec(shape, self.dtype or specs[0].dtype), shapes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Layer:
        """A copy with its own inner layers and lists, which shares the tensors and variables."""

        def copied(value: Any) -> Any:
            if type(value) in (list, tuple):
                return memo.setdefault(id(value), type(value)(map(copied, value)))
            if type(value) is dict:
                return memo.setdefault(id(value), {key: copied(item) for key, item in value.items()})
            return copy.deepcopy(value, memo) if isinstance(value, Layer) else value

        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update({name: copied(value) for name, value in vars(self).items()})
        return twin


def _graph_of(inputs: Any) -> Graph:
    return graph_of(nest.flatten(inputs))


@functools.cache
def _op_layers() -> Any:
    from eddyflow.keras.engine import op_layers  # They are layers themselves.

    return op_layers


def _with_supplied(
    signature: _Signature, args: Sequence[Any], kwargs: dict[str, Any], supplied: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """A call's arguments, with the `mask` and `training` that the caller left to the engine."""
    args, kwargs = list(args), dict(kwargs)
    if not signature.takes("training"):
        kwargs.pop("training", None)
    for name, value in supplied.items():
        if value is None or not signature.takes(name):
            continue
        value = training_flag(value) if name == "training" else value
        if name in signature.names[: len(args)]:
            position = signature.names.index(name)
            args[position] = value if args[position] is None else args[position]
        elif kwargs.get(name) is None:
            kwargs[name] = value
    return args, kwargs


def _penalty(regularizer: Callable[[Any], Any], weight: Any) -> Any:
    graph = weight.graph
    with graph.as_default(), graph.name_scope(f"{weight.op.name}/Regularizer"):
        return regularizer(weight)


def _as_loss(value: Any, unconditional: bool = True) -> Any:
    loss = value if isinstance(value, tf.Tensor) else tf.convert_to_tensor(value, preferred_dtype=settings.floatx())
    vars(loss)["_unconditional_loss"] = unconditional
    return loss

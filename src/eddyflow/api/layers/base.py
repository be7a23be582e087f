"""The Layer class, whose rules for scopes decide the names of variables in checkpoints."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eddyflow.api.layers.by_name import as_initializer, as_regularizer
from eddyflow.api.layers.dependence import dependents
from eddyflow.api.layers.input_spec import InputSpec as InputSpec
from eddyflow.api.layers.input_spec import assert_input_compatibility
from eddyflow.api.state.banks import penalty
from eddyflow.api.state.partitioned import PartitionedVariable
from eddyflow.api.state.variable_scope import get_variable, variable_scope
from eddyflow.api.state.variables import VariableAggregation, VariableSynchronization, default_trainable
from eddyflow.graph import (
    Graph,
    GraphKeys,
    TensorShape,
    as_dtype,
    dtypes,
    get_default_graph,
    graph_of,
    name_scope,
    nest,
)
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.build import dtype_of


def weight_is_trainable(trainable: bool | None, synchronization: Any) -> bool:
    """What a layer's `add_weight` makes of these two arguments."""
    if trainable and synchronization == VariableSynchronization.ON_READ:
        raise ValueError(
            "A variable with ON_READ synchronization cannot be trained. Pass `trainable=False`, or choose "
            "another synchronization."
        )
    return default_trainable(trainable, synchronization)


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return "private" + words if words.startswith("_") else words


@functools.cache
def call_parameters(call: Callable[..., Any]) -> list[str]:
    """The names of the parameters of a class's `call`, after the inputs."""
    return list(inspect.signature(call).parameters)[2:]


# Each is told of every call, with the layer, inputs, outputs and other arguments. tf.keras builds models from them.
CALL_OBSERVERS: list[Callable[[Layer, Any, Any, dict[str, Any]], None]] = []


class Layer:
    """Subclasses make their variables in `build`, which runs before the first `call`.

    The variable scope is chosen at the first call and kept, so later calls from anywhere share the variables.
    """

    built = False
    stateful = False
    trainable = True
    input_spec: Any = None
    batch_input_shape: Any = None
    supports_masking = False
    # For subclasses that never call `__init__`, as cells written for early versions of TensorFlow do not.
    _trainable_weights: list[Any] = []
    _non_trainable_weights: list[Any] = []
    _input_losses: list[Any] = []

    def __init__(self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        scope, self._reuse = kwargs.pop("_scope", None), kwargs.pop("_reuse", None)
        self.activity_regularizer = kwargs.pop("activity_regularizer", None)
        if unknown := kwargs.keys() - {"input_shape", "batch_input_shape", "batch_size", "dynamic", "autocast"}:
            raise TypeError(f"Keyword argument not understood: {sorted(unknown)}")
        self.trainable, self.built = trainable, False
        self.batch_input_shape = kwargs.get("batch_input_shape")
        if kwargs.get("input_shape") is not None:
            self.batch_input_shape = (kwargs.get("batch_size"), *kwargs["input_shape"])
        self._dtype = None if dtype is None else as_dtype(dtype).base_dtype.name
        self._trainable_weights, self._non_trainable_weights = [], []
        self._updates: list[Any] = []
        self._losses: list[Any] = []
        self._calls: list[tuple[Any, Any]] = []
        self._base_name = getattr(name, "name", name) or snake_case(type(self).__name__)
        self._name = name if name and isinstance(name, str) else self._numbered_name()
        self._scope: Any = None
        if scope:
            with variable_scope(scope) as self._scope:
                pass

    def _numbered_name(self) -> str:
        graph, stem = get_default_graph(), snake_case(type(self).__name__)
        counts = graph.extras.setdefault(Layer, {})
        graph.journal.put(counts, stem, counts.get(stem, 0) + 1)
        return f"{stem}_{counts[stem]}"

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> Any:
        return self._dtype

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"The layer '{self._name}' has no scope until it is first called.")
        return self._scope.name

    def _sublayers(self) -> Sequence[Any]:
        """The layers whose weights count as this one's too. As in TensorFlow, attributes are not searched."""
        return ()

    def _gathered(self, own: list[Any], kind: str) -> list[Any]:
        found = own + [weight for layer in self._sublayers() for weight in getattr(layer, kind, ())]
        return list({id(weight): weight for weight in found}.values())

    @property
    def trainable_weights(self) -> list[Any]:
        return self._gathered(self._trainable_weights, "trainable_weights") if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        if self.trainable:
            return self._gathered(self._non_trainable_weights, "non_trainable_weights")
        return self._gathered(self._trainable_weights + self._non_trainable_weights, "weights")

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    trainable_variables, non_trainable_variables, variables = trainable_weights, non_trainable_weights, weights

    @property
    def updates(self) -> list[Any]:
        return list(self._updates) if self.trainable or self.stateful else []

    @property
    def losses(self) -> list[Any]:
        return list(self._losses)

    def _first_call(self) -> tuple[Any, Any]:
        if not self._calls:
            raise AttributeError(f"The layer '{self._name}' has never been called.")
        return self._calls[0]

    input = property(lambda self: self._first_call()[0])
    output = property(lambda self: self._first_call()[1])
    input_shape = property(lambda self: nest.map_structure(lambda x: x.dims, self.input))
    output_shape = property(lambda self: nest.map_structure(lambda x: x.dims, self.output))

    def count_params(self) -> int:
        if not self.built:
            raise ValueError(f"The layer '{self._name}' is not built yet, so its parameters cannot be counted.")
        return sum(weight.shape.num_elements() for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """The values in the default session."""
        return [weight.eval() for weight in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        for variable, value in zip(self.weights, weights, strict=True):
            variable.load(value)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}

    def _record(self, items: list[Any], key: str | None, values: Any) -> None:
        graph = get_default_graph()
        for value in values if isinstance(values, (list, tuple)) else [values]:
            if (value := value() if callable(value) else value) is not None:
                graph.journal.append(items, value)
                if key is not None:
                    graph.add_to_collection(key, value)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Record ops that change the layer's state, here and in the collection `UPDATE_OPS`."""
        del inputs  # Whether an update depends on the inputs is read from the graph.
        self._record(self._updates, GraphKeys.UPDATE_OPS if self.trainable or self.stateful else None, updates)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Record losses, here and in the collection `REGULARIZATION_LOSSES`. With `inputs`, they belong to those."""
        before = len(self._losses)
        self._record(self._losses, GraphKeys.REGULARIZATION_LOSSES, losses)
        if inputs is not None:
            self._input_losses = [*self._input_losses, *self._losses[before:]]

    def get_updates_for(self, inputs: Any) -> list[Any]:
        """The updates that depend on `inputs`, or for None those that depend on the inputs of no call."""
        if inputs is not None:
            return dependents(self.updates, nest.flatten(inputs))
        conditional = dependents(self.updates, nest.flatten([given for given, _ in self._calls]))
        return [update for update in self.updates if update not in conditional]

    def get_losses_for(self, inputs: Any) -> list[Any]:
        """The losses that belong to `inputs`, or for None those that belong to no inputs."""
        if inputs is not None:
            return dependents(self._input_losses, nest.flatten(inputs))
        return [loss for loss in self.losses if loss not in self._input_losses]

    def _set_scope(self, scope: Any = None) -> None:
        if self._scope is not None:
            return
        # A loop body that is traced again gets its scope names back, so the layer must claim its own anew.
        before = {key: copy.copy(value) if isinstance(value, list) else value for key, value in vars(self).items()}
        get_default_graph().journal.on_rollback(lambda: setattr(self, "__dict__", before))
        with variable_scope(
            self._base_name if self._reuse and scope is None else scope, default_name=self._base_name
        ) as self._scope:
            pass

    @contextmanager
    def _own_scope(self, scope: Any = None) -> Iterator[Any]:
        self._set_scope(scope)
        with variable_scope(self._scope, reuse=self.built or self._reuse, auxiliary_name_scope=False) as entered:
            with name_scope(entered.original_name_scope):
                yield entered

    def add_weight(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        partitioner: Any = None,
    ) -> Any:
        trainable = weight_is_trainable(trainable, synchronization) and self.trainable
        with self._own_scope() as scope:
            variable = get_variable(
                name,
                () if shape is None else shape,
                as_dtype(dtype or self.dtype or dtypes.float32),
                initializer=as_initializer(initializer),
                trainable=trainable,
                constraint=constraint,
                regularizer=regularizer and self._recording(as_regularizer(regularizer), scope.regularizer),
                use_resource=use_resource,
                partitioner=partitioner,
                synchronization=synchronization or VariableSynchronization.AUTO,
                aggregation=aggregation or VariableAggregation.NONE,
            )
        self._track(variable, trainable)
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.add_weight(*args, **kwargs)

    def _track(self, variable: Any, trainable: bool) -> None:
        for part in variable if isinstance(variable, PartitionedVariable) else [variable]:
            # A custom getter may have frozen it, or have given a tensor that is computed from variables.
            is_trained = trainable and getattr(part, "trainable", True)
            weights = self._trainable_weights if is_trained else self._non_trainable_weights
            if not any(part is each for each in weights):
                weights.append(part)

    def _recording(self, regularizer: Callable[..., Any], of_scope: Any) -> Callable[..., Any]:
        """A layer's regularizer applies on top of its scope's, where `get_variable` would take just one."""

        def both(variable: Any) -> Any:
            if of_scope is not None:
                self._record([], GraphKeys.REGULARIZATION_LOSSES, penalty(of_scope, variable))
            loss = penalty(regularizer, variable)
            self._record(self._losses, None, loss)
            return loss

        both.covers_banks = True  # type: ignore[attr-defined]
        return both

    def build(self, input_shape: Any) -> None:
        del input_shape  # A layer has no weights unless a subclass makes some.
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        del args, kwargs  # They are for subclasses.
        return inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by calling a copy of the layer in a graph of its own."""
        with Graph().as_default():
            twin = copy.copy(self)
            vars(twin).update(
                built=False,
                _scope=None,
                _reuse=None,
                _trainable_weights=[],
                _non_trainable_weights=[],
                _updates=[],
                _losses=[],
                _calls=[],
                input_spec=None,
            )
            outputs = twin(raw.Placeholder(dtype=self.dtype or dtypes.float32, shape=input_shape))
            return nest.map_structure(lambda output: output.shape, outputs)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, (np.ndarray, float, int)) for x in nest.flatten(inputs)):
            inputs = nest.map_structure(lambda x: convert(x) if isinstance(x, (np.ndarray, float, int)) else x, inputs)
        with graph_of(nest.flatten(inputs)).as_default(), self._own_scope(kwargs.pop("scope", None)) as scope:
            if "scope" in call_parameters(type(self).call):
                kwargs["scope"] = scope
            assert_input_compatibility(self.input_spec, inputs, self._name)
            if not self.built:
                self._build_for(inputs)
            outputs = self.call(inputs, *args, **kwargs)
            if outputs is None:
                raise ValueError(f"`call` of layer {self._name} returned None. It has to return one or more tensors.")
            if self.activity_regularizer is not None:
                with name_scope("ActivityRegularizer"):
                    for output in nest.flatten(outputs):
                        loss = as_regularizer(self.activity_regularizer)(output)
                        if loss is not None:
                            self.add_loss(loss / cast(shape_of(output)[0], loss.dtype), inputs)
        get_default_graph().journal.append(self._calls, (inputs, outputs))
        for observer in CALL_OBSERVERS:
            observer(self, inputs, outputs, {**dict(zip(call_parameters(type(self).call), args)), **kwargs})
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def _build_for(self, inputs: Any) -> None:
        flat = nest.flatten(inputs)
        if self._dtype is None and flat and (dtype := dtype_of(flat[0])) is not None:
            self._dtype = dtype.name
        known = all(hasattr(x, "shape") for x in flat)
        self.build(nest.map_structure(lambda x: TensorShape(x.shape), inputs) if known else None)
        self.built = True

    def __deepcopy__(self, memo: dict[int, Any]) -> Layer:
        """A copy with its own inner layers, which shares the tensors, variables and scope."""

        def copied(value: Any) -> Any:
            if nest.is_nested(value):
                return nest.map_structure(copied, value)
            return copy.deepcopy(value, memo) if isinstance(value, Layer) else value

        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update({key: copied(value) for key, value in vars(self).items()})
        return twin


def apply_new_layer(kind: type[Layer], inputs: Any, args: tuple[Any, ...], reuse: Any, kwargs: dict[str, Any]) -> Any:
    """Make a layer of `kind` from its constructor's arguments and `reuse`, and apply it to `inputs`."""
    names = inspect.getfullargspec(kind.__init__).args[1:] if len(args) > 1 else []
    if names[-1:] == ["name"] and len(args) >= len(names):  # Then comes `reuse`, which the constructor lacks.
        args, (kwargs["name"], *rest) = args[: len(names) - 1], args[len(names) - 1 :]
        (reuse,) = rest or [reuse]
    with graph_of([inputs]).as_default():
        return kind(*args, _scope=kwargs.get("name"), _reuse=reuse, **kwargs)(convert(inputs))

"""What a recurrent cell is, and the pieces that cells share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from eddyflow.api.array.arrays import concat, identity, reshape, split, zeros
from eddyflow.api.layers.base import InputSpec, Layer
from eddyflow.api.layers.by_name import as_activation
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import bias_add
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.state.initializers import Zeros as zeros_initializer
from eddyflow.api.state.variable_scope import get_variable, get_variable_scope, variable_scope
from eddyflow.graph import DType, Tensor, TensorLike, TensorShape, as_dtype, name_scope, nest, static_dims, static_value
from eddyflow.ops import convert, raw


class LSTMStateTuple(NamedTuple):
    """The state of an LSTM: its memory `c` and its output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> DType:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"Inconsistent internal state: {self.c.dtype} vs {self.h.dtype}")
        return self.c.dtype


def _missing_parts(cell: Any) -> list[str]:
    missing = [name for name in ("output_size", "state_size") if not (hasattr(type(cell), name) or hasattr(cell, name))]
    if not (hasattr(cell, "zero_state") or hasattr(cell, "get_initial_state")):
        missing.append("zero_state")
    return missing if callable(cell) else [*missing, "__call__"]


def like_rnncell(cell: Any) -> bool:
    return not _missing_parts(cell)


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    if missing := _missing_parts(cell):
        raise TypeError(f"The argument '{cell_name}' ({cell}) is not an RNNCell: it lacks {missing}.")


def batch_shape(batch_size: Any, size: Any) -> Any:
    """The shape of a batch of items, each of which has `size`: a number, a TensorShape or a tensor."""
    if isinstance(size, TensorLike):
        return concat([reshape(batch_size, [1]), reshape(size, [-1])], 0)
    return [batch_size, *TensorShape(size).as_list()]


def static_shape(size: Any) -> TensorShape:
    """What is known while building of one of a cell's sizes."""
    return TensorShape(static_dims(size) if isinstance(size, Tensor) else size)


def constant_shape(size: Any) -> TensorShape:
    """As `static_shape`, but a tensor that is only partly known tells nothing, not even the rank."""
    known = static_shape(size)
    return TensorShape(None) if isinstance(size, Tensor) and not known.is_fully_defined() else known


def zero_state_tensors(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    return nest.map_structure(lambda size: zeros(batch_shape(batch_size, size), dtype), state_size)


def static_width(x: Any) -> int:
    """The size of the last axis of a tensor or shape, from which a cell sizes its weights."""
    width = TensorShape(getattr(x, "shape", x)).dimension(-1).value
    if width is None:
        raise ValueError(f"A cell's input must have a known last dimension, but got {x}")
    return width


def linear(
    args: Any, output_size: Any, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> Tensor:
    """The concatenation of `args` times `kernel`, plus `bias`; both are variables of the current scope."""
    args = nest.flatten(args)
    if not args or args[0] is None:
        raise ValueError("`args` must be specified")
    joined = args[0] if len(args) == 1 else concat(args, 1)
    dtype = joined.dtype.base_dtype
    kernel = get_variable("kernel", [static_width(joined), output_size], dtype, kernel_initializer)
    if not bias:
        return matmul(joined, kernel)
    with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as scope:
        scope.set_partitioner(None)
        offsets = get_variable("bias", [output_size], dtype, bias_initializer or zeros_initializer())
    return bias_add(matmul(joined, kernel), offsets)


def _described(argument: Any) -> Any:
    if isinstance(argument, RNNCell):
        return {"class_name": type(argument).__name__, "config": argument.get_config()}
    return [_described(item) for item in argument] if isinstance(argument, list) else argument


def _rebuilt(entry: Any, classes: dict[str, Any]) -> Any:
    if isinstance(entry, dict) and entry.keys() == {"class_name", "config"}:
        ours = {kind.__name__: kind for kind in _cell_classes(RNNCell) if kind.__module__.startswith("eddyflow.")}
        if (kind := (ours | classes).get(entry["class_name"])) is None:
            raise ValueError(f"Unknown cell: {entry['class_name']}. Pass its class in custom_objects.")
        return kind.from_config({key: _rebuilt(value, classes) for key, value in entry["config"].items()})
    return [_rebuilt(item, classes) for item in entry] if isinstance(entry, list) else entry


def _cell_classes(base: type[RNNCell]) -> list[type[RNNCell]]:
    return [base, *(kind for subclass in base.__subclasses__() for kind in _cell_classes(subclass))]


class RNNCell(Layer):
    """Maps an input and a state to an output and the next state. `call` may use `get_variable`."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cell = super().__new__(cls)
        cell._arguments = args, kwargs
        return cell

    def get_config(self) -> dict[str, Any]:
        """The arguments that made the cell. Functions and initializers stay the objects that they are.

        A subclass with a constructor of its own adds that one's arguments itself, as in TensorFlow.
        """
        constructor = type(self).__init__
        if not constructor.__module__.startswith("eddyflow."):
            return super().get_config()
        bound = inspect.signature(constructor).bind(self, *self._arguments[0], **self._arguments[1])
        bound.apply_defaults()
        _, *given = bound.arguments.items()
        config = {key: _described(value) for key, value in given if key != "kwargs"}
        takes_all = "kwargs" in bound.arguments
        return config | {key: value for key, value in super().get_config().items() if takes_all or key in config}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Self:
        """A new cell from what `get_config` gave. `custom_objects` names the classes of inner cells that are yours."""
        return cls(**{key: _rebuilt(value, custom_objects or {}) for key, value in config.items()})

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with variable_scope(get_variable_scope() if scope is None else scope, custom_getter=self._tracked) as entered:
            return super().__call__(inputs, state, scope=None if scope is None else entered)

    def _tracked(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        variable = getter(*args, **kwargs)
        self._track(variable, getattr(variable, "trainable", True))
        return variable

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_size")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_size")

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        if inputs is not None:
            inputs = convert(inputs)
            given = static_value(batch_size) if isinstance(batch_size, Tensor) else batch_size
            if given is not None and not inputs.shape[:1].is_compatible_with([given]):
                raise ValueError(f"batch_size is {given}, but the inputs have the shape {inputs.shape}")
            if dtype is not None and not as_dtype(dtype).is_compatible_with(inputs.dtype):
                raise ValueError(f"dtype is {dtype}, but the inputs are of type {inputs.dtype}")
            batch_size, dtype = sizes_of(inputs)[0], inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("An initial state needs either inputs, or a batch_size and a dtype")
        return self.zero_state(batch_size, dtype)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(None, type(self).__name__ + "ZeroState", [batch_size]):
            return zero_state_tensors(self.state_size, batch_size, dtype)


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`."""

    def __call__(
        self,
        inputs: Any,
        state: Any,
        scope: Any = None,
        *args: Any,  # type: ignore[override]
        **kwargs: Any,
    ) -> Any:
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)


class SizedCell(RNNCell):
    """A cell whose output and state both have `num_units` entries, unless a subclass says otherwise."""

    def __init__(
        self,
        num_units: Any,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype, **kwargs)
        self._num_units, self._activation = int(num_units), as_activation(activation or raw.Tanh) or identity
        self.input_spec = InputSpec(ndim=2)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units


class MemoryCell(SizedCell):
    """A cell with the state of an LSTM: a memory `c` and the last output `h`, as a pair or side by side."""

    _state_is_tuple = True
    _num_proj: int | None = None

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    def _parts(self, state: Any) -> Any:
        return state if self._state_is_tuple else split(state, [self._num_units, self.output_size], 1)

    def _result(self, c: Tensor, h: Tensor) -> tuple[Tensor, Any]:
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else concat([c, h], 1)

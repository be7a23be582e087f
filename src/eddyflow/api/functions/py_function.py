"""`tf.py_function`: its body runs in a graph of its own, in which each op is computed as soon as it is built."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eddyflow.api.control_flow.callbacks import call_python
from eddyflow.api.framework.gradients import gradients
from eddyflow.api.sessions.session import Session
from eddyflow.graph import DType, Graph, Op, Operation, Tensor, Value, as_dtype, dtypes, errors, graph_of
from eddyflow.graph.clone import recorded_construct, used_tensors
from eddyflow.ops import convert, raw
from eddyflow.ops.build import dtype_of
from eddyflow.ops.conversion import to_array


class EagerTensor(Tensor):
    """A tensor that has its value. It also answers for the methods of that array."""

    value: np.ndarray

    def numpy(self) -> Any:
        """The value as an array, or as a NumPy scalar or bytes if it has no axes."""
        return self.value.copy()[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype, copy=copy is not False or None)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value.item())

    def __float__(self) -> float:
        return float(self.value.item())

    def __index__(self) -> int:
        return operator.index(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> Any:
        """Against a plain value it compares elements. Tensors are keys, so among them it is identity."""
        return self is other if other is None or isinstance(other, Tensor) else self.value == other

    def __ne__(self, other: object) -> Any:
        return self is not other if other is None or isinstance(other, Tensor) else self.value != other

    __hash__ = Tensor.__hash__

    def __format__(self, spec: str) -> str:
        return format(self.value[()], spec) if spec else str(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __str__(self) -> str:
        return f"tf.Tensor({self.value[()]}, shape={self.shape}, dtype={self.dtype.name})"


class _EagerGraph(Graph):
    @cached_property
    def session(self) -> Session:
        return Session(graph=self)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor.op.block is self.root  # A tensor is only ever fed the value that it had.

    def add_op(self, *args: Any, **kwargs: Any) -> Operation:
        op = super().add_op(*args, **kwargs)
        # A While or If is not whole yet. It is computed for the first op that takes one of its results.
        is_construct = op.type in ("While", "If")
        if op.block is self.root and not is_construct and all(map(_is_array, op.outputs)):
            for tensor in op.inputs:
                if tensor.op.construct is not None and not isinstance(tensor, EagerTensor):
                    self._compute(tensor.op)
            self._compute(op)
        return op

    def _compute(self, op: Operation) -> None:
        outputs = [tensor for tensor in op.outputs if _is_array(tensor)]
        found = _by_kernel(op)
        if found is None:
            found = self.session.run(outputs or [op], _known_inputs(op))
        for tensor, value in zip(outputs, found):
            tensor.__class__ = EagerTensor
            vars(tensor)["value"] = array = np.asarray(value, tensor.dtype.numpy)
            tensor.dims = array.shape


def _is_array(tensor: Tensor) -> bool:
    return not tensor.is_live and tensor.dtype.base_dtype not in (dtypes.variant, dtypes.resource)


def _by_kernel(op: Operation) -> list[Value] | None:
    """The results of a plain function of known values, which needs no session."""
    definition = op.definition
    is_plain = not (op.construct or definition.effect or definition.has_state) and type(definition).run is Op.run
    if is_plain and all(isinstance(tensor, EagerTensor) for tensor in op.inputs):
        # On a failure, the session tries again and reports it.
        with suppress(ValueError, IndexError, errors.OpError), np.errstate(all="ignore"):
            result = definition.kernel(op, *(tensor.value for tensor in op.inputs))
            return list(result) if definition.returns_many else [result]
    return None


def _known_inputs(op: Operation) -> dict[Tensor, Value]:
    """Feeds that keep a run of `op` from computing anything a second time."""
    feeds: dict[Tensor, Value] = {}
    seen, pending = {op}, [op]
    while pending:
        current = pending.pop()
        construct = recorded_construct(current)
        for tensor in used_tensors(current if construct is None else construct.op):
            if isinstance(tensor, EagerTensor):
                feeds[tensor] = tensor.value
            elif tensor.op not in seen:
                seen.add(tensor.op)
                pending.append(tensor.op)
    return feeds


@dataclass
class _Call:
    """One run of a body, which the op hands to its gradient. Nothing is computed twice, or kept past the run."""

    inputs: list[Tensor | None]
    outputs: list[EagerTensor | np.ndarray]  # What the body did not compute with ops stays an array.


def _is_real(dtype: DType) -> bool:
    return dtype.is_floating or dtype.is_complex


def _differentiable_call(run: Callable[..., _Call], inputs: list[Tensor], types: list[DType], name: str | None) -> Any:
    """An op that gives the values of the outputs of `run(*values)`."""
    has_gradient = any(_is_real(tensor.dtype) for tensor in inputs) and any(map(_is_real, types))

    def function(*values: Value) -> list[Value]:
        call = run(*values)
        results = [np.asarray(output) for output in call.outputs]
        return [*results, call] if has_gradient else results

    if not has_gradient:
        return call_python("EagerPyFunc", function, inputs, types, name)
    *outputs, record = call_python("EagerPyFunc", function, inputs, [*types, dtypes.variant], name)
    record.op.gradient_override = _gradient
    return outputs


def _gradient(op: Operation, *grads: Tensor | None) -> list[Tensor | None]:
    sources = [k for k, tensor in enumerate(op.inputs) if _is_real(tensor.dtype)]
    targets = [k for k, tensor in enumerate(op.outputs) if _is_real(tensor.dtype)]

    def run(call: _Call, *values: Value) -> _Call:
        # The sources are inputs of this op as well, so that it can be differentiated in turn.
        xs: list[Any] = [call.inputs[k] for k in sources]
        with xs[0].graph.as_default():
            ys, seeds = [convert(call.outputs[k]) for k in targets], [convert(value) for value in values[len(xs) :]]
            found = gradients(ys, xs, seeds, unconnected_gradients="zero")
            return _Call([None, *xs, *seeds], [_result(grad, grad.dtype) for grad in found])

    xs = [op.inputs[k] for k in sources]
    inputs = [op.outputs[-1], *xs, *(convert(grads[k]) for k in targets)]
    found = dict(zip(sources, _differentiable_call(run, inputs, [x.dtype.base_dtype for x in xs], None)))
    return [found.get(k) for k in range(len(op.inputs))]


def py_function(func: Callable[..., Any], inp: Sequence[Any], Tout: Any, name: str | None = None) -> Any:
    """Call `func` on tensors that have values, so that `.numpy()` and `if` work. Gradients pass through its ops."""
    if not callable(func):
        raise ValueError(f"Expected func to be callable, got {func!r}")
    if not isinstance(inp, (list, tuple)):
        raise TypeError(f"inp must be a list of tensors, not {inp!r}")
    many = Tout is None or isinstance(Tout, (list, tuple))
    types = [as_dtype(dtype) for dtype in ((Tout or []) if many else [Tout])]

    def run(*values: Value) -> _Call:
        with _EagerGraph().as_default():
            inputs: list[Any] = [
                convert(np.asarray(value, object) if isinstance(value, bytes) else value) for value in values
            ]
            result = func(*inputs)
            results = list(result) if many and isinstance(result, (list, tuple)) else [result]
            if types and len(results) != len(types):
                raise ValueError(f"The function returns {len(results)} values, but {len(types)} were declared")
            return _Call(inputs, [_result(value, dtype) for value, dtype in zip(results, types)])

    with graph_of([inp]).as_default():
        outputs = _differentiable_call(run, [convert(value) for value in inp], types, name)
    return outputs if many else outputs[0]


def _result(value: Any, dtype: DType) -> EagerTensor | np.ndarray:
    if dtype_of(value) is None:
        return to_array(value, dtype)
    tensor = convert(value, dtype)
    return tensor if isinstance(tensor, EagerTensor) else raw.Identity(tensor)

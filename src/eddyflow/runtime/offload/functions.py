"""Part of a session's graph as one XLA program that needs no host, for `to_jax` and for export."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from eddyflow.compiler.backends.xla import settings
from eddyflow.compiler.backends.xla.backend import XlaBackend
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.backends.xla.function import PureFunction
from eddyflow.compiler.backends.xla.nodes import Unsupported, words_failure
from eddyflow.compiler.ir.nodes import HostCall
from eddyflow.compiler.ir.values import is_static
from eddyflow.graph import Operation, Tensor, errors, shapes
from eddyflow.plan import make_plan
from eddyflow.plan.signature import ArrayType, is_native
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.context import NO_VARIABLES, RunContext
from eddyflow.runtime.engine import Engine
from eddyflow.runtime.offload.lists import lower_part

_Result = TypeVar("_Result")
_Shapes = tuple[tuple[int, ...], ...]


def _refuse(op: Operation | None, why: str) -> NoReturn:
    raise errors.UnimplementedError.of(f"This op cannot be part of a JAX function, as {why}.", op) from None


def _check_names(what: str, given: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    if given.keys() != wanted.keys():
        raise ValueError(f"The {what} must have the names {sorted(wanted)}, but have {sorted(given)}")


class GraphFunction:
    """`function(variables, values)`, from dicts of arrays to a dict of arrays."""

    def __init__(
        self, engine: Engine, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], max_size: int
    ) -> None:
        self._inputs, self._outputs, self._max_size = dict(inputs), dict(outputs), max_size
        for tensor in (*inputs.values(), *outputs.values()):
            if not is_native(tensor):
                _refuse(tensor.op, f"its type is {tensor.dtype.name}")
        self._plan = make_plan(engine.graph, list(outputs.values()), list(inputs.values()))
        self._types = cell_types(engine, self._plan, self._plan.steps)
        self._run = RunContext(engine, NO_VARIABLES, 0)
        self._by_shapes: dict[_Shapes, PureFunction] = {}
        self._variables = {op.name: kind for op, kind in self._types.items() if not op.definition.has_state}
        # In one run, so that no other thread's step comes between two of them.
        held = [op.outputs[0] for op in self._types if not op.definition.has_state]
        self.variables = dict(zip(self._variables, map(np.asarray, engine.runner(held, []).run([]))))
        self._counters = {
            kind.number: np.array(engine.cell(op).get()) for op, kind in self._types.items() if op.definition.has_state
        }

    def __call__(self, variables: Mapping[str, ArrayLike], values: Mapping[str, ArrayLike]) -> dict[str, jax.Array]:
        # `jax.vmap` passes a 64-bit NumPy array on as it is, under a 32-bit type. Any op makes the two agree.
        variables, values = (
            {name: jnp.copy(x) if isinstance(x, jax.core.Tracer) else x for name, x in given.items()}
            for given in (variables, values)
        )
        results = self._applied(PureFunction.__call__, variables, values)
        # Unless the user has turned 64-bit types on, the rest of their program knows none.
        return {
            name: jnp.asarray(result, jax.dtypes.canonicalize_dtype(result.dtype))
            for name, result in zip(self._outputs, results)
        }

    def stablehlo(self, dims: Mapping[str, Sequence[int]]) -> str:
        def main(*arrays: Array) -> list[Array]:
            outputs, ok = self._applied(PureFunction.with_flag, self.variables, dict(zip(self._inputs, arrays)))
            return outputs if ok is None else [*outputs, ok]

        arguments = [jax.ShapeDtypeStruct(dims[name], tensor.dtype.numpy) for name, tensor in self._inputs.items()]
        with settings.tracing():
            return jax.jit(main, keep_unused=True).lower(*arguments).as_text()

    def _applied(
        self,
        method: Callable[[PureFunction, dict[int, Array], Sequence[Array]], _Result],
        variables: Mapping[str, ArrayLike],
        values: Mapping[str, ArrayLike],
    ) -> _Result:
        _check_names("variables", variables, self._variables)
        _check_names("values", values, self._inputs)
        with settings.tracing():
            state: dict[int, Array] = dict(self._counters)
            for name, kind in self._variables.items():
                state[kind.number] = _converted(name, variables[name], kind.dtype, kind.shape)
            arrays = [_converted(name, values[name], x.dtype.numpy, x.dims) for name, x in self._inputs.items()]
            key = tuple(array.shape for array in arrays)
            if key not in self._by_shapes:
                self._by_shapes[key] = self._lowered([ArrayType(array.dtype, array.shape) for array in arrays])
            try:
                return method(self._by_shapes[key], state, arrays)
            except Unsupported as refusal:
                _refuse(refusal.node.source, refusal.why)

    def _lowered(self, types: Sequence[ArrayType]) -> PureFunction:
        backend = XlaBackend(jax.local_devices()[0])
        program, _ = lower_part(self._plan, self._types, types, backend)
        backend.optimize(program)
        for node in program.all_of(HostCall):
            if not words_failure(node):
                _refuse(node.source, node.why)
        for tensor, value in zip(self._outputs.values(), program.outputs):
            if not is_static(value.shape):
                _refuse(tensor.op, "the shape of this output depends on the data")
        return PureFunction(program, self._max_size, self._run)


def _converted(name: str, value: ArrayLike, dtype: np.dtype, dims: shapes.Dims) -> jax.Array:
    array = jnp.asarray(value)
    if not np.can_cast(array.dtype, dtype, "same_kind") and not (array.dtype.kind in "iu" and dtype.kind in "iu"):
        raise TypeError(f"'{name}' must be {dtype}, but is {array.dtype}")
    if not shapes.compatible(dims, array.shape):
        raise ValueError(f"'{name}' must have the shape {shapes.show(dims)}, but has {array.shape}")
    return array.astype(dtype)

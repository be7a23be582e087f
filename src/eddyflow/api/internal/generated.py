"""Every op type as a function, as in `tf.raw_ops` (MatMul) and the `gen_*_ops` modules (mat_mul)."""

from __future__ import annotations

import typing  # Not its names: `Any` is an op.
from collections import namedtuple
from collections.abc import Callable
from functools import cache

from eddyflow.graph.definition import all_definitions
from eddyflow.graph.signature import REQUIRED
from eddyflow.ops.build import apply

# Python's name for an argument, and the names that ops have for it where theirs differs.
_OWN_NAMES = {
    "axis": ("reduction_indices", "dim", "split_dim", "squeeze_dims"),
    "condition": ("input",),
    "delta": ("grad",),
    "input": ("value", "tensor"),
    "outputs": ("features",),
    "overlaps": ("boxes",),
    "resource": ("ref",),
    "x": ("t",),
    "y": ("e",),
}


def _bare(name: str) -> str:
    return name.replace("_", "").lower()


@cache
def _types() -> dict[str, str]:
    return {_bare(op_type): op_type for op_type in all_definitions()}


def __getattr__(name: str) -> Callable[..., typing.Any]:
    op_type = None if name.startswith("__") else _types().get(_bare(name))
    if op_type is None:
        raise AttributeError(f"There is no op for '{name}'")
    spec = all_definitions()[op_type].spec
    inferred = {attr for arg in spec.inputs for attr in (arg.type_attr, arg.count_attr, arg.type_list_attr)}
    given = sorted(
        (attr for attr in spec.attrs.values() if attr.name not in inferred),
        key=lambda attr: attr.default is not REQUIRED,
    )
    positions = [*(attr.name for attr in given), "name"]
    outputs = namedtuple(op_type, [arg.name for arg in spec.outputs], rename=True)  # type: ignore[misc]
    has_named_outputs = len(spec.outputs) > 1 and not any(arg.is_list for arg in spec.outputs)
    own = {*(arg.name for arg in spec.inputs), *spec.attrs}
    renamed = {key: other for key, others in _OWN_NAMES.items() for other in others if other in own and key not in own}

    def function(*args: typing.Any, **kwargs: typing.Any) -> typing.Any:
        inputs, attrs = args[: len(spec.inputs)], args[len(spec.inputs) :]
        if len(attrs) > len(positions):
            raise TypeError(f"{name} takes {len(spec.inputs)} inputs and then {positions}, but got {len(args)} values")
        kwargs = {renamed.get(key, key): value for key, value in kwargs.items()}
        result = apply(op_type, *inputs, **dict(zip(positions, attrs)), **kwargs)
        return outputs(*result) if has_named_outputs else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Add the op {op_type} to the graph. It takes {[arg.name for arg in spec.inputs] + positions}."
    globals()[name] = function  # Where pickle finds it.
    return function

"""The variables that `get_variable` has made, and the rules for making or reusing one."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from eddyflow.api.state import bank_names, banks, initializers, partitioned
from eddyflow.api.state.variables import SaveSliceInfo, Variable
from eddyflow.graph import Dims, DType, GraphKeys, as_dtype, dtypes, get_default_graph, shapes
from eddyflow.graph.origin import user_line
from eddyflow.ops.build import convert, dtype_of
from eddyflow.ops.conversion import to_array


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


class VariableStore:
    def __init__(self) -> None:
        self._vars: dict[str, Any] = {}
        self._origins: dict[str, tuple[str, int]] = {}
        self._members: dict[str, tuple[str, tuple[int, ...]]] = {}  # By a member's plain name: its bank and place.
        self._dropped: set[str] = set()  # Made by a dropped trace of a loop body, whose next trace asks again.

    def get_variable(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        initializer: Any = None,
        regularizer: Any = None,
        reuse: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        validate_shape: bool = True,
        use_resource: bool | None = None,
        constraint: Any = None,
        **options: Any,
    ) -> Any:
        """The getter that custom getters are given. `name` is the full name."""
        dims = shapes.as_dims([shape] if isinstance(shape, (int, shapes.Dimension)) else shape)
        dtype = as_dtype(dtypes.float32 if dtype is None else dtype).base_dtype
        if initializer is not None and not callable(initializer):
            if shape is not None and partitioner is None:
                raise ValueError("A constant initializer has its own shape, so leave `shape` out.")
            dtype = _dtype_of_value(initializer)
        key = bank_names.bank_name(name)
        if key in self._vars or key in self._members:
            found = self._reused(name, key, dims, dtype, reuse)
            if partitioner is not None and isinstance(found, partitioned.PartitionedVariable):
                found.require_partitioner(partitioner)
            return found
        if reuse and reuse is not AUTO_REUSE:
            raise ValueError(
                f"Variable {key} does not exist among those that tf.get_variable() made, so it cannot be reused. "
                "With reuse=tf.AUTO_REUSE, the scope creates what is missing."
            )
        members = dict(bank_names.members(key)) if key != name else {}
        if taken := next((each for each in members if each in self._vars or each in self._members), None):
            raise ValueError(f"The bank {key} would hold the variable {taken}, which already exists outside it.")
        options.update(
            trainable=trainable,
            collections=collections,
            caching_device=caching_device,
            validate_shape=validate_shape,
            use_resource=use_resource,
            constraint=constraint,
        )
        if partitioner is not None and dims != () and key == name:
            variable = _new_partitioned(name, dims, dtype, initializer, regularizer, partitioner, options)
        else:
            variable = _new_variable(name, dims, dtype, initializer, regularizer, options)
        self._vars[key] = variable.bank if isinstance(variable, banks.Member) else variable
        self._origins[key] = user_line()
        self._members.update({member: (key, place) for member, place in members.items()})
        self._claim(key)
        return variable

    def holds(self, name: str) -> bool:
        """Whether asking for `name` without reuse would fail."""
        return name in self._vars and name not in self._dropped

    def _claim(self, key: str) -> None:
        self._dropped.discard(key)
        get_default_graph().journal.on_rollback(partial(self._dropped.add, key))

    def _reused(self, name: str, key: str, dims: Dims, dtype: DType, reuse: Any) -> Any:
        key, place = self._members.get(key) or (key, banks.picked_by(name))
        if key in self._dropped and get_default_graph().journal.tracing:
            self._claim(key)
        elif reuse is False:  # A custom getter may pass None, which allows both.
            raise ValueError(
                f"Variable {key} already exists, disallowed. To share it, open its scope with reuse=True or "
                "reuse=tf.AUTO_REUSE. Originally defined at {}:{}".format(*self._origins[key])
            )
        found = banks.Member(self._vars[key], place) if place else self._vars[key]
        if not shapes.compatible(dims, shapes.as_dims(found.shape)):
            raise ValueError(
                f"Trying to share variable {key} as shape {shapes.show(dims)}, when its shape is {found.shape}."
            )
        if dtype is not found.dtype.base_dtype:
            raise ValueError(
                f"Trying to share variable {key} as dtype {dtype.name}, when its dtype is {found.dtype.name}."
            )
        return found


def default_store() -> VariableStore:
    extras = get_default_graph().extras
    if VariableStore not in extras:
        extras[VariableStore] = VariableStore()
    return extras[VariableStore]


def accepts(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _dtype_of_value(value: Any) -> DType:
    return dtype_of(value) or as_dtype(to_array(value).dtype)


def check_initial_dtype(initializer: Any, dtype: DType) -> None:
    if initializer is not None and not callable(initializer) and (found := _dtype_of_value(initializer)) is not dtype:
        raise ValueError(f"The initializer gives {found.name}, but the variable's dtype is {dtype.name}.")


def _initial_value(name: str, dims: Any, dtype: DType, initializer: Any, partition: Any = None) -> tuple[Any, Any]:
    """The `initial_value` and `dtype` arguments of the Variable."""
    if initializer is None:
        if not (dtype.is_floating or dtype.is_integer or dtype.is_bool or dtype is dtypes.string):
            raise ValueError(
                f"There is no default initializer for dtype {dtype.name}: give one for the variable {name}."
            )
        initializer = initializers.GlorotUniform() if dtype.is_floating else initializers.Zeros()
    if isinstance(initializer, type):
        initializer = initializer()
    if not callable(initializer):
        return initializer, None
    if shapes.is_known(dims):
        extra = {"partition_info": partition} if accepts(initializer, "partition_info") else {}
        return partial(initializer, list(dims), dtype=dtype, **extra), dtype
    try:
        inspect.signature(initializer).bind()
    except TypeError:
        raise ValueError(f"The new variable {name} needs a fully defined shape, and got {shapes.show(dims)}.") from None
    return initializer, None


def _new_variable(
    name: str,
    dims: Dims,
    dtype: DType,
    initializer: Any,
    regularizer: Any,
    options: dict[str, Any],
    partition: Any = None,
) -> Any:
    value, value_dtype = _initial_value(name, dims, dtype, initializer, partition)
    graph = get_default_graph()
    with graph.name_scope(None):
        variable = Variable(initial_value=value, name=name, dtype=value_dtype, **options)
    if regularizer:
        with graph.init_scope(), graph.name_scope(f"{bank_names.bank_name(name).rstrip('/')}/Regularizer/"):
            loss = banks.penalty(regularizer, variable)
            if loss is not None:
                graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _new_partitioned(
    name: str, dims: Any, dtype: DType, initializer: Any, regularizer: Any, partitioner: Any, options: dict[str, Any]
) -> partitioned.PartitionedVariable:
    whole = None if initializer is None or callable(initializer) else convert(initializer)
    dims = dims if whole is None else shapes.merge(dims, whole.dims)
    if not shapes.is_known(dims):
        raise ValueError(
            f"The new partitioned variable {name} needs a fully defined shape, and got {shapes.show(dims)}."
        )
    partitions = partitioned.checked_partitions(partitioner, dims, dtype)
    parts = []
    for number, (offset, sizes) in enumerate(partitioned.slices(dims, partitions)):
        if whole is not None:
            initializer = whole[tuple(slice(start, start + size) for start, size in zip(offset, sizes))]
        place = partitioned.PartitionInfo(list(dims), offset)
        part = _new_variable(f"{name}/part_{number}", tuple(sizes), dtype, initializer, regularizer, options, place)
        part._set_save_slice_info(SaveSliceInfo(name, dims, offset, sizes))
        parts.append(part)
    return partitioned.PartitionedVariable(name, dims, dtype, parts, partitions)

"""Nests of tensors, TensorArrays and sparse values, as the flat lists of tensors that loops and branches carry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Composite, Tensor, nest
from eddyflow.ops import convert
from eddyflow.ops.core.control import passed_on


class DTypeMismatch(TypeError, ValueError):
    """TensorFlow raises one class or the other for this, depending on the construct."""


def as_leaf(value: Any, preferred_dtype: Any = None) -> Any:
    return value if isinstance(value, Composite) else convert(value, preferred_dtype=preferred_dtype)


def components(leaves: Sequence[Any]) -> list[Tensor]:
    return [part for leaf in leaves for part in (leaf._components() if isinstance(leaf, Composite) else [leaf])]


def is_same_kind(a: Any, b: Any) -> bool:
    """Whether two leaves come apart into tensors of the same types."""

    def kind(leaf: Any) -> Any:
        types = [part.dtype.base_dtype for part in components([leaf])]
        dtype = getattr(leaf, "dtype", None)  # An Optional or a Dataset has none.
        return isinstance(leaf, Composite) and type(leaf), dtype and dtype.base_dtype, types

    return isinstance(b, (Composite, Tensor)) and kind(a) == kind(b)


def rebuilt(leaves: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    """Values of the same kinds as `leaves`, made from `tensors`."""
    remaining = iter(tensors)
    return [
        leaf._with_components([next(remaining) for _ in leaf._components()])
        if isinstance(leaf, Composite)
        else next(remaining)
        for leaf in leaves
    ]


def packed(structure: Any, leaves: Sequence[Any], tensors: Sequence[Tensor]) -> Any:
    return nest.pack_sequence_as(structure, rebuilt(leaves, tensors))


def own_output(tensor: Tensor, name: str) -> Tensor:
    """A construct's output behind an op of its own, so that depending on that op needs this output alone."""
    output = passed_on(tensor, name=name)
    output.variable_op = tensor.variable_op
    return output

"""The arguments of a call, with a spec in place of each tensor. Calls with equal signatures share a trace."""

from __future__ import annotations

from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from eddyflow.api.framework.specs import TensorSpec
from eddyflow.graph import Tensor, nest, shapes
from eddyflow.ops import convert


def is_dense_spec(value: Any) -> bool:
    """Whether `value` describes a plain tensor."""
    return isinstance(value, TensorSpec) and value.value_type is Tensor


def fitted(value: Any, spec: TensorSpec, what: str) -> Any:
    """`value` as what `spec` describes, or a ValueError."""
    try:
        found = convert(value, spec.dtype) if is_dense_spec(spec) else value
        fits = (
            shapes.compatible(found.dims, spec.shape.sizes) if is_dense_spec(spec) else spec.is_compatible_with(found)
        )
    except (TypeError, ValueError):
        fits = False
    if not fits:
        raise ValueError(f"Python inputs incompatible with {what}: expected {spec}, but got {value!r}")
    return found


def take_apart(arguments: Any) -> tuple[Any, list[Tensor | None]]:
    """The signature of a nest of arguments, and the tensor for each spec in it: None where a spec was given."""
    tensors: list[Tensor | None] = []

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = convert(value)
        if isinstance(value, Tensor):
            tensors.append(value)
            return TensorSpec(value.shape, value.dtype.base_dtype)
        if is_dense_spec(value):
            tensors.append(None)
        if not nest.is_nested(value):
            return value
        count = len(tensors)
        items = [described(child) for _, child in nest.children(value)]
        return value if len(tensors) == count else nest.like(value, items)

    return described(arguments), tensors


def specs_in(signature: Any) -> list[TensorSpec]:
    """The specs of the tensors, in order."""
    return [leaf for leaf in nest.flatten(signature) if is_dense_spec(leaf)]


def filled(signature: Any, tensors: Sequence[Tensor | TensorSpec]) -> Any:
    """The arguments that a signature describes, given a tensor for each spec."""
    remaining = iter(tensors)

    def fill(value: Any) -> Any:
        if is_dense_spec(value):
            return next(remaining)
        if not nest.is_nested(value) or not specs_in(value):
            return value
        return nest.like(value, [fill(child) for _, child in nest.children(value)])

    return fill(signature)


class Identity:
    """A key that stands for one object, and keeps it alive so that its id is not reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


def key_of(signature: Any) -> tuple[object, object] | Identity:
    """Tensors count by type and shape, plain Python values by value, and all else, such as variables, by identity."""
    if is_dense_spec(signature):
        return signature.dtype, signature.shape.sizes
    if nest.is_nested(signature):
        return type(signature), tuple((key, key_of(child)) for key, child in nest.children(signature))
    if signature is None or isinstance(signature, (int, float, complex, str, bytes, np.generic, range)):
        return type(signature), repr(signature)  # Which tells 0.0 from -0.0, and finds NaN again.
    if isinstance(signature, MethodType):
        return Identity(signature.__self__), signature.__func__
    return Identity(signature)

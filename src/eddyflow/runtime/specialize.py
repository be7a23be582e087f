"""Choosing the types that a plan is compiled for, from the shapes that it has been fed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Tensor
from eddyflow.plan.signature import MODEST_SIZE, ArrayType, InputType, Varying, is_native

# Static sizes give the best code. A training batch, a last short batch: that many are worth compiling for.
_MAX_STATIC_VALUES = 2


class Specializer:
    def __init__(self, feeds: Sequence[Tensor]) -> None:
        self._dtypes = [tensor.dtype.numpy if is_native(tensor) else None for tensor in feeds]
        self._seen: dict[tuple[int, int], set[int]] = {}
        self._groups: dict[tuple[int, int], Any] = {}  # Sizes that have always been equal are in one group.

    def types(self, shapes: Sequence[Any]) -> tuple[tuple[InputType, ...], list[int]]:
        """The feeds' types, and the value of each size that varies."""
        sizes = {
            (feed, axis): size
            for feed, shape in enumerate(shapes)
            if self._dtypes[feed] is not None
            for axis, size in enumerate(shape)
        }
        numbers: dict[Any, int] = {}
        groups, earlier = {}, self._groups  # Replaced whole, since other threads may be here too.
        for place, size in sizes.items():
            groups[place] = numbers.setdefault((earlier.get(place), size), len(numbers))
            if len(seen := self._seen.setdefault(place, set())) <= _MAX_STATIC_VALUES:
                seen.add(size)
        self._groups = groups
        varying: dict[int, tuple[Varying, int]] = {}

        def size_type(place: tuple[int, int]) -> int | Varying:
            size = sizes[place]
            # Sizes of 0 and 1 stay static, so that code for the rest need not allow for broadcasting.
            if len(self._seen[place]) <= _MAX_STATIC_VALUES or not 2 <= size < 2**30:
                return size
            return varying.setdefault(groups[place], (Varying(len(varying), size <= MODEST_SIZE), size))[0]

        types = tuple(
            None if dtype is None else ArrayType(dtype, tuple(size_type((feed, axis)) for axis in range(len(shape))))
            for feed, (dtype, shape) in enumerate(zip(self._dtypes, shapes))
        )
        return types, [size for _, size in varying.values()]

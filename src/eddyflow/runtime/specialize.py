"""Choosing the types that a plan is compiled for, from the shapes that it has been fed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Tensor
from eddyflow.plan.signature import MODEST_SIZE, ArrayType, InputType, Varying, is_native

# Static sizes give the best code. A training batch, a last short batch: that many are worth compiling for.
_MAX_STATIC_VALUES = 2
# Each size that is left static doubles the number of combinations, so past these counts they all vary.
_MAX_STATIC_COMBINATIONS, _MAX_INDEPENDENT_SIZES = 3, 2
_MAX_SHORT_COMBINATIONS = 2

Place = tuple[int, int]  # A feed, and one of its axes.


class Specializer:
    def __init__(self, feeds: Sequence[Tensor]) -> None:
        self._dtypes = [tensor.dtype.numpy if is_native(tensor) else None for tensor in feeds]
        self._seen: dict[Place, set[int]] = {}
        self._groups: dict[Place, int] = {}  # Sizes that have always been equal are in one group.
        self._combinations: set[tuple[int, ...]] = set()
        self._short: set[tuple[InputType, ...]] = set()  # Those in which a size that varies is a static 0 or 1.
        self._most_static = _MAX_STATIC_VALUES

    def types(self, shapes: Sequence[Any]) -> tuple[tuple[InputType, ...], list[int]]:
        """The feeds' types, and the value of each size that varies."""
        sizes = {
            (feed, axis): size
            for feed, shape in enumerate(shapes)
            if self._dtypes[feed] is not None
            for axis, size in enumerate(shape)
        }
        groups = self._note(sizes)
        varying = {
            place for place, size in sizes.items() if len(self._seen[place]) > self._most_static and size < 2**30
        }
        short = {place for place in varying if sizes[place] < 2}
        found = self._typed(shapes, {place: groups[place] for place in varying - short}, least=2)
        if short and found[0] not in self._short:
            is_hopeless = len({groups[place] for place in varying}) > _MAX_INDEPENDENT_SIZES
            if is_hopeless or len(self._short) >= _MAX_SHORT_COMBINATIONS:  # One slower version serves them all.
                return self._typed(shapes, {place: groups[place] for place in varying}, least=0)
            self._short.add(found[0])
        return found

    def _note(self, sizes: dict[Place, int]) -> dict[Place, int]:
        numbers: dict[tuple[int | None, int], int] = {}
        groups, earlier = {}, self._groups  # Replaced whole, since other threads may be here too.
        for place, size in sizes.items():
            groups[place] = numbers.setdefault((earlier.get(place), size), len(numbers))
            if len(seen := self._seen.setdefault(place, set())) <= _MAX_STATIC_VALUES:
                seen.add(size)
        self._groups = groups
        if len(self._combinations) < _MAX_STATIC_COMBINATIONS:
            self._combinations.add(tuple(sizes.values()))
        elif len({groups[place] for place in sizes if len(self._seen[place]) == 2}) > _MAX_INDEPENDENT_SIZES:
            self._most_static = min(self._most_static, 1)
        return groups

    def _typed(
        self, shapes: Sequence[Any], groups: dict[Place, int], least: int
    ) -> tuple[tuple[InputType, ...], list[int]]:
        """The sizes at the places in `groups` vary."""
        varying: dict[int, tuple[Varying, int]] = {}

        def size_type(place: Place, size: int) -> int | Varying:
            if place not in groups:
                return size
            return varying.setdefault(groups[place], (Varying(len(varying), size <= MODEST_SIZE, least), size))[0]

        types = tuple(
            None
            if dtype is None
            else ArrayType(dtype, tuple(size_type((feed, axis), n) for axis, n in enumerate(shape)))
            for feed, (dtype, shape) in enumerate(zip(self._dtypes, shapes))
        )
        return types, [size for _, size in varying.values()]

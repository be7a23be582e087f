"""A staging area whose elements have keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.api.framework.wrapping import listed
from eddyflow.graph import Operation, Tensor, TensorShape, as_dtype, name_scope
from eddyflow.io_ops import staging as _staging  # noqa: F401  (the op definitions)
from eddyflow.ops import convert, raw


class MapStagingArea:
    """Holds tuples of tensors under int64 keys. A tuple may be put and taken in parts, chosen by position or name."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        ordered: bool = False,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        self.dtypes = [as_dtype(dtype) for dtype in listed(dtypes)]
        self.shapes = [TensorShape(shape) for shape in shapes or [None] * len(self.dtypes)]
        self.names = None if names is None else listed(names)
        if len(self.shapes) != len(self.dtypes) or len(self.names or self.dtypes) != len(self.dtypes):
            raise ValueError("A staging area's `shapes` and `names` need one entry for each of its `dtypes`.")
        self.capacity, self.memory_limit = capacity, memory_limit
        self._handle = raw.StagingMap(
            dtypes=self.dtypes,
            ordered=ordered,
            capacity=capacity,
            memory_limit=memory_limit,
            shared_name=shared_name,
            name="MapStagingArea",
        )
        self.name = shared_name or self._handle.op.name

    def _positions(self, indices: Sequence[int | str] | None) -> list[int]:
        everything = range(len(self.dtypes))
        if indices is None:
            return list(everything)
        known = dict(zip([*everything, *(self.names or ())], [*everything, *everything]))
        positions = [known[index] for index in indices if index in known]
        if not positions or len(set(positions)) != len(indices):
            raise ValueError(f"Expected distinct components out of {list(known)}, but got {indices}")
        return positions

    def put(self, key: Any, vals: Any, indices: Sequence[int] | None = None, name: str | None = None) -> Operation:
        if isinstance(vals, Mapping):
            indices, vals = list(vals), list(vals.values())
        positions, values = self._positions(indices), listed(vals)
        if len(positions) != len(values):
            raise ValueError(f"Got {len(values)} values for the components {positions}")
        with name_scope(name, "MapStagingArea_put", [self._handle]) as scope:
            tensors = [convert(value, self.dtypes[position]) for position, value in zip(positions, values)]
            for position, tensor in zip(positions, tensors):
                tensor.shape.assert_is_compatible_with(self.shapes[position])
            return raw.StagingMapPut(self._handle, key, tensors, indices=positions, name=scope)

    def _take(self, key: Any, indices: Any, keep: bool, name: str | None) -> tuple[Tensor, Any]:
        positions = self._positions(indices)
        attrs = {"dtypes": [self.dtypes[each] for each in positions], "indices": positions, "keep": keep, "name": name}
        if key is None:
            found, *tensors = raw.StagingMapTakeAny(self._handle, **attrs)
        else:
            found, *tensors = raw.StagingMapTake(self._handle, key, **attrs)
        for position, tensor in zip(positions, tensors):
            tensor.set_shape(self.shapes[position])
        return found, {self.names[each]: x for each, x in zip(positions, tensors)} if self.names else tensors

    def get(self, key: Any = None, indices: Any = None, name: str | None = None) -> tuple[Any, Any]:
        """Waits for `key`, and gives it with its values. With no key, any entry will do: the lowest, if `ordered`."""
        found, values = self._take(key, indices, False, name)
        # Fetching a given key alone must not take its entry.
        return found if key is None else convert(key, found.dtype), values

    def peek(self, key: Any, indices: Any = None, name: str | None = None) -> Any:
        return self._take(key, indices, True, name)[1]

    def size(self, name: str | None = None) -> Tensor:
        return raw.StagingMapSize(self._handle, name=name)

    def incomplete_size(self, name: str | None = None) -> Tensor:
        return raw.StagingMapSize(self._handle, incomplete=True, name=name)

    def clear(self, name: str | None = None) -> Operation:
        return raw.QueueClear(self._handle, name=name)

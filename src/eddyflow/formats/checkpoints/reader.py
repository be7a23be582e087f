"""What the readers of both checkpoint formats share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.formats import atomic, protos
from eddyflow.formats.checkpoints.slices import Region, bounds, region_of, whole
from eddyflow.formats.tensors import stored_dims
from eddyflow.graph import Dims, DType, as_dtype, errors, shapes


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report anything wrong with the content of `path` as lost data."""
    from google.protobuf.message import DecodeError

    with atomic.file_errors(path):
        try:
            yield
        except (ValueError, TypeError, DecodeError) as error:
            raise errors.DataLossError.of(f"Cannot read the checkpoint file {path}: {error}") from None


@dataclass
class Stored:
    dtype: DType
    dims: tuple[int, ...]
    regions: list[Region]  # Empty if the tensor is stored in one piece.

    @classmethod
    def of(cls, dtype: int, shape: Any, slices: Any) -> Stored:
        stored = cls(as_dtype(dtype).base_dtype, stored_dims(shape), [region_of(each) for each in slices])
        for region in stored.regions:
            bounds(region, stored.dims)
        return stored


class Reader:
    """An open checkpoint, as `tf.train.NewCheckpointReader` gives it. Values are read when asked for."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.tensors: dict[str, Stored] = {}

    def _piece(self, name: str, region: Region | None, dtype: DType, dims: tuple[int, ...]) -> np.ndarray:
        """One stored piece, which must have this type and shape."""
        raise NotImplementedError

    def check(self, name: str, dtype: DType | None = None, dims: Dims = None, reshaped: Dims = None) -> Stored:
        """What is stored under `name`, which must fit `dtype` and `dims`, and have as many values as `reshaped`."""
        if name not in self.tensors:
            raise errors.NotFoundError.of(f"Key {name} not found in checkpoint {self.prefix}")
        stored = self.tensors[name]
        if shapes.element_count(reshaped) not in (None, math.prod(stored.dims)):
            dims = reshaped
        if dtype not in (None, stored.dtype) or not shapes.compatible(dims, stored.dims):
            wanted = (dtype or stored.dtype).name + ("" if dims is None else f" of shape {shapes.show(dims)}")
            raise errors.InvalidArgumentError.of(
                f"{name} in checkpoint {self.prefix} is {stored.dtype.name} of shape "
                f"{stored.dims}, but the graph needs {wanted}"
            )
        return stored

    def read(self, name: str, region: Region | None = None) -> np.ndarray:
        stored = self.check(name)
        if stored.dtype.kind == "O":
            raise errors.UnimplementedError.of(f"Cannot read the {stored.dtype.name} {name} in {self.prefix}")
        if region is None and not stored.regions:
            return self._piece(name, None, stored.dtype, stored.dims)
        wanted = bounds(region or whole(len(stored.dims)), stored.dims)
        parts = []
        for held in stored.regions or [None]:  # type: ignore[list-item]
            spans = bounds(held or whole(len(stored.dims)), stored.dims)
            common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(spans, wanted)]
            if all(common):
                piece = self._piece(name, held, stored.dtype, tuple(map(len, spans)))
                if spans == wanted:
                    return piece
                parts.append((_within(common, wanted), piece[_within(common, spans)]))
        return self._assembled(name, parts, tuple(map(len, wanted)))

    def _assembled(self, name: str, parts: list[tuple[Any, np.ndarray]], dims: tuple[int, ...]) -> np.ndarray:
        if sum(piece.size for _, piece in parts) == math.prod(dims):
            result, filled = np.empty(dims, self.tensors[name].dtype.numpy), np.zeros(dims, bool)
            for place, piece in parts:
                result[place], filled[place] = piece, True
            if filled.all():
                return result
        raise errors.InvalidArgumentError.of(f"The slices of {name} in {self.prefix} do not make up the part to read")

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return _text(tensor_str) in self.tensors

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        return self.read(_text(tensor_str))[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(stored.dims) for name, stored in self.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: stored.dtype for name, stored in self.tensors.items()}

    def debug_string(self) -> bytes:
        return "".join(
            f"{name} ({protos.DataType.Name(int(stored.dtype))}) [{','.join(map(str, stored.dims))}]\n"
            for name, stored in self.tensors.items()
        ).encode()


def _within(part: list[range], outer: list[range]) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, outer))


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name

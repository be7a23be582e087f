"""Descriptions of tensors and devices."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.graph import Tensor, TensorShape, as_dtype, dtypes


class TensorSpec:
    """The shape and the dtype of a tensor, with an optional name."""

    value_type: type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape, self.dtype, self.name = TensorShape(shape), as_dtype(dtype), name

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        return (
            isinstance(spec_or_tensor, (type(self), self.value_type))
            and self.dtype.is_compatible_with(spec_or_tensor.dtype)  # type: ignore[attr-defined]
            and self.shape.is_compatible_with(spec_or_tensor.shape)  # type: ignore[attr-defined]
        )

    def most_specific_compatible_type(self, other: TensorSpec) -> TensorSpec:
        if type(other) is not type(self) or other.dtype != self.dtype:
            raise ValueError(f"No type is compatible with both {self} and {other}")
        return type(self)(self.shape.most_specific_compatible_shape(other.shape), self.dtype)

    def _key(self) -> tuple[Any, ...]:
        return type(self), self.shape.sizes, self.dtype, self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class SparseTensorSpec(TensorSpec):
    """The dense shape and the dtype of a SparseTensor."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype, name)

    @classmethod
    def from_value(cls, value: SparseTensor) -> SparseTensorSpec:
        return cls(value.shape, value.dtype)


@dataclass(unsafe_hash=True)
class DeviceSpec:
    """The parts of a device's name, each None if it is not given."""

    job: Any = None
    replica: Any = None
    task: Any = None
    device_type: Any = None
    device_index: Any = None

    def __post_init__(self) -> None:
        if self.device_type in ("cpu", "gpu"):
            self.device_type = self.device_type.upper()

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        found = cls()
        for part in filter(None, spec.split("/")):
            match part.split(":"):
                case ["job", job]:
                    found.job = job
                case ["replica" | "task" as field, number]:
                    setattr(found, field, int(number))
                case ["device", kind, *index] | ["cpu" | "gpu" | "CPU" | "GPU" as kind, *index] if len(index) < 2:
                    if found.device_type is not None:
                        raise ValueError(f"Cannot specify multiple device types: {spec}")
                    found.device_type = kind
                    found.device_index = None if index in ([], ["*"]) else int(index[0])
                case _:
                    raise ValueError(f"Unknown attribute: '{part}' in '{spec}'")
        return replace(found)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(vars(self.from_string(spec)))
        return self

    def to_string(self) -> str:
        text = "".join(
            f"/{field}:{value}" for field, value in zip(("job", "replica", "task"), astuple(self)) if value is not None
        )
        if self.device_type is None:
            return text
        return f"{text}/device:{self.device_type}:{'*' if self.device_index is None else self.device_index}"

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        return replace(self, **{field: value for field, value in vars(dev).items() if value is not None})

    def merge_from(self, dev: DeviceSpec) -> None:
        vars(self).update(vars(self.make_merged_spec(dev)))

    def replace(self, **fields: Any) -> DeviceSpec:
        return replace(self, **fields)


def canonical_name(device: Any) -> str:
    return (device if isinstance(device, DeviceSpec) else DeviceSpec.from_string(device or "")).to_string()

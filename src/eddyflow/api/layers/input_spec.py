"""What a layer requires of its inputs, in tf.layers and tf.keras."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from eddyflow.graph import TensorShape, as_dtype, nest
from eddyflow.ops import convert


@dataclass
class InputSpec:
    """What a layer requires of an input. `axes` maps an axis to its size."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Any = None

    def __post_init__(self) -> None:
        if self.dtype is not None:
            self.dtype = as_dtype(self.dtype).name
        if self.shape is not None:
            self.ndim = len(self.shape)
        try:
            self.axes = {int(axis): size for axis, size in (self.axes or {}).items()}
        except (TypeError, ValueError):
            raise TypeError("`axes` has a key that is not an integer.") from None
        rank = self.ndim or self.max_ndim
        if rank is not None and self.axes and max(self.axes) >= rank:
            raise ValueError(f"There is no axis {max(self.axes)}: the last possible one is {rank - 1}.")

    def get_config(self) -> dict[str, Any]:
        """The arguments that make this again."""
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> InputSpec:
        """The inverse of `get_config`."""
        return cls(**config)


def _complaint(spec: Any, x: Any) -> str | None:
    shape = TensorShape(x.shape)
    rank = shape.ndims
    if spec.dtype is not None and x.dtype.base_dtype != as_dtype(spec.dtype):
        return f"expected dtype={as_dtype(spec.dtype).name}, found dtype={x.dtype.name}"
    if rank is None:
        bounded = any(bound is not None for bound in (spec.ndim, spec.min_ndim, spec.max_ndim))
        return "the layer needs to know its rank" if bounded else None
    if spec.ndim is not None and rank != spec.ndim:
        return f"expected ndim={spec.ndim}, found ndim={rank}"
    if spec.max_ndim is not None and rank > spec.max_ndim:
        return f"expected max_ndim={spec.max_ndim}, found ndim={rank}"
    if spec.min_ndim is not None and rank < spec.min_ndim:
        return f"expected min_ndim={spec.min_ndim}, found ndim={rank}"
    for axis, size in (spec.axes or {}).items():
        if not shape.dimension(axis).is_compatible_with(size):
            return f"its axis {axis} should have size {size}"
    return None if shape.is_compatible_with(spec.shape) else f"expected shape={spec.shape}"


def assert_input_compatibility(input_spec: Any, inputs: Any, layer_name: str) -> None:
    """Raise a ValueError unless `inputs` meet `input_spec`, a nest of specs in which None allows anything."""
    if not input_spec:
        return
    specs, given = nest.flatten(input_spec), nest.flatten(inputs)
    if len(given) < len(specs):
        raise ValueError(f"Got {len(given)} inputs for layer {layer_name}, which takes {len(specs)}.")
    for position, (spec, x) in enumerate(zip(specs, given)):
        if not hasattr(spec, "min_ndim"):
            continue
        x = x if hasattr(x, "get_shape") else convert(x)
        if complaint := _complaint(spec, x):
            raise ValueError(
                f"Layer {layer_name} is incompatible with its input {position}, of shape {x.shape}: {complaint}."
            )

"""Reading the arguments that `tf.nn` takes in several forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Tensor
from eddyflow.ops import shape_of


def is_channels_first(data_format: str | None) -> bool:
    if data_format not in (None, "NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW", "NHC"):
        raise ValueError(f"Unknown data_format '{data_format}'")
    return data_format is not None and data_format.startswith("NC")


def format_for(count: int, channels_first: bool) -> str:
    """The name of a layout with `count` spatial axes."""
    if count not in (1, 2, 3):
        raise ValueError(f"Convolution and pooling take 1 to 3 spatial axes, not {count}")
    return f"NC{'DHW'[-count:]}" if channels_first else f"N{'DHW'[-count:]}C"


def per_axis(value: Any, count: int, data_format: str | None, name: str) -> list[int]:
    """One entry for every axis, from a number or from a list for one, the spatial, or all axes."""
    entries = [1] if value is None else list(value) if np.ndim(value) else [value]
    if len(entries) == count + 2:
        return entries
    if len(entries) not in (1, count):
        raise ValueError(f"{name} should be of length 1, {count} or {count + 2} but was {len(entries)}")
    entries = entries * count if len(entries) == 1 else entries
    return [1, 1, *entries] if is_channels_first(data_format) else [1, *entries, 1]


def in_plane(entries: list[int], first: bool) -> list[int]:
    """Entries for three axes, with a 1 for the height that a 1-D op gains to run as a 2-D one."""
    return [*entries[: 1 + first], 1, *entries[1 + first :]]


def spatial_count(*ranks: int | None) -> int:
    """The number of spatial axes, from the first rank that is known."""
    for rank in ranks:
        if rank is not None:
            return rank - 2
    raise ValueError("The rank of the input must be known")


def sizes_of(x: Tensor) -> list[Any]:
    """The size of each axis: an int where it is static, and a scalar tensor elsewhere."""
    if x.dims is None:
        raise ValueError(f"The rank of '{x.name}' must be known")
    shape = shape_of(x) if None in x.dims else None
    return [shape[axis] if size is None else size for axis, size in enumerate(x.dims)]  # type: ignore[index]

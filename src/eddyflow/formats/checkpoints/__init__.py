"""TensorFlow's checkpoints: the V2 bundle, the older V1 file, and the `checkpoint` file that lists them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.formats.checkpoints import bundle, legacy
from eddyflow.formats.checkpoints.reader import Reader
from eddyflow.formats.checkpoints.slices import Piece, parse_spec
from eddyflow.graph import DType, errors
from eddyflow.ops.paths import local_path


def open_checkpoint(prefix: Any) -> Reader:
    prefix = local_path(prefix)
    if os.path.exists(prefix + ".index"):
        return bundle.BundleReader(prefix)
    if meant := prefix_of(prefix):
        raise errors.DataLossError.of(f"{prefix} is only one file of a checkpoint. Use the prefix {meant}")
    if files := legacy.files_of(prefix):
        return legacy.LegacyReader(prefix, files)
    raise errors.NotFoundError.of(f"Failed to find any matching files for {prefix}")


def tables_of(prefix: str) -> list[str]:
    """The files that say what a checkpoint holds."""
    prefix = local_path(prefix)
    return [prefix + ".index"] if os.path.exists(prefix + ".index") else legacy.files_of(prefix)


def exists(prefix: str) -> bool:
    return bool(tables_of(prefix))


def prefix_of(path: str) -> str | None:
    """The V2 checkpoint that the file `path` is part of, if any."""
    prefix = re.sub(rf"(\.index|\.meta|{bundle.DATA_ENDING})$", "", path)
    return prefix if os.path.exists(prefix + ".index") else None


def remove(prefix: str) -> None:
    bundle.remove(prefix)
    for path in legacy.files_of(prefix):
        os.remove(path)


def save_tensors(
    prefix: bytes, names: Sequence[bytes], specs: Sequence[bytes], values: Sequence[np.ndarray], as_bundle: bool
) -> None:
    pieces = [
        Piece.of(name.decode(), spec.decode(), np.asarray(value))
        for name, spec, value in zip(names, specs, values, strict=True)
    ]
    (bundle if as_bundle else legacy).write(local_path(prefix), pieces)


def restore_tensors(
    prefix: bytes, names: Sequence[bytes], specs: Sequence[bytes], types: Sequence[DType]
) -> list[np.ndarray]:
    reader = open_checkpoint(prefix)
    wanted = [(name.decode(), *parse_spec(spec.decode())) for name, spec in zip(names, specs, strict=True)]
    for (name, dims, _), dtype in zip(wanted, types, strict=True):
        reader.check(name, dtype, dims)
    return [reader.read(name, region) for name, _, region in wanted]


def merge_checkpoints(prefixes: Sequence[bytes], destination: bytes, delete_old_dirs: bool) -> None:
    bundle.merge([local_path(prefix) for prefix in prefixes], local_path(destination), delete_old_dirs)

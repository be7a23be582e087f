"""The ops that write and read checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.formats import checkpoints
from eddyflow.graph import Dims, DType, Op, Operation, Value, register


class FileOp(Op):
    effect = True
    differentiable = False


def _texts(value: Value) -> list[bytes]:
    return np.ravel(value).tolist()


@register
class SaveV2(FileOp):
    signature = "prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes ->"
    attrs = "dtypes: list(type)"

    def kernel(self, op: Operation, prefix: Value, names: Value, specs: Value, *values: Value) -> None:
        checkpoints.save_tensors(prefix.item(), _texts(names), _texts(specs), values, op.type == "SaveV2")


@register
class SaveSlices(SaveV2):
    signature = "filename: string, tensor_names: string, shapes_and_slices: string, data: T ->"
    attrs = "T: list(type)"


@register
class Save(SaveSlices):
    signature = "filename: string, tensor_names: string, data: T ->"

    def kernel(self, op: Operation, filename: Value, names: Value, *values: Value) -> None:  # type: ignore[override]
        super().kernel(op, filename, names, [b""] * len(values), *values)


@register
class RestoreV2(FileOp):
    """Reads either format, as do its older forms."""

    signature = "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: dtypes"
    attrs = "dtypes: list(type)"

    def kernel(self, op: Operation, prefix: Value, names: Value, specs: Value = (b"",)) -> Any:
        types: Sequence[DType] = [tensor.dtype for tensor in op.outputs]
        values = checkpoints.restore_tensors(prefix.item(), _texts(names), _texts(np.array(specs, object)), types)
        return values if self.returns_many else values[0]


@register
class RestoreSlice(RestoreV2):
    signature = "file_pattern: string, tensor_name: string, shape_and_slice: string -> tensor: dt"
    attrs = "preferred_shard: int = -1"


@register
class Restore(RestoreSlice):
    signature = "file_pattern: string, tensor_name: string -> tensor: dt"


@register
class MergeV2Checkpoints(FileOp):
    signature = "checkpoint_prefixes: string, destination_prefix: string ->"
    attrs = "delete_old_dirs: bool = True"

    def kernel(self, op: Operation, prefixes: Value, destination: Value) -> None:
        checkpoints.merge_checkpoints(_texts(prefixes), destination.item(), op.attrs["delete_old_dirs"])


@register
class ShardedFilename(Op):
    signature = "basename: string, shard: int32, num_shards: int32 -> filename: string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def kernel(self, op: Operation, basename: Value, *numbers: Value) -> Value:
        shard = b"%05d" % numbers[0].item() if len(numbers) == 2 else b"?????"
        return np.array(b"%s-%s-of-%05d" % (basename.item(), shard, numbers[-1].item()), object)


@register
class ShardedFilespec(ShardedFilename):
    signature = "basename: string, num_shards: int32 -> filename: string"

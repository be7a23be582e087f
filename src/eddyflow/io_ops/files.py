"""Ops on whole files, and tensors as strings."""

from __future__ import annotations

import glob
import os
import re
import zlib
from typing import Any

import numpy as np

from eddyflow.formats import atomic, protos, records, tensors
from eddyflow.graph import Dims, Op, Operation, Value, errors, register, shapes
from eddyflow.ops.conversion import single_string, string_array
from eddyflow.ops.paths import local_path


def file_content(path: Any) -> bytes:
    with records.opened(local_path(path)) as file:
        return file.read()


def matching_paths(pattern: Any) -> list[str]:
    """As in a shell, a backslash takes the special meaning from the character after it."""
    pattern = re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", local_path(pattern))
    if os.sep not in re.split(r"[*?[]", pattern)[0]:
        pattern = os.path.join(os.curdir, pattern)  # As TensorFlow's results do, these then start with "./".
    return sorted(glob.glob(pattern, include_hidden=True))


def parsed(kind: Any, data: bytes) -> Any:
    """The protobuf message of class `kind` in `data`."""
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(data)
    except DecodeError:
        raise ValueError(f"Could not parse {kind.__name__} from {len(data)} bytes that start {data[:24]!r}") from None


class FileOp(Op):
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 0)


@register
class ReadFile(FileOp):
    signature = "filename: string -> contents: string"

    def kernel(self, op: Operation, filename: Value) -> Value:
        return string_array(file_content(single_string(filename)))


@register
class WriteFile(FileOp):
    signature = "filename: string, contents: string ->"

    def kernel(self, op: Operation, filename: Value, contents: Value) -> None:
        path = local_path(single_string(filename))
        with atomic.file_errors(path):
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        atomic.write_file(path, single_string(contents))


@register
class MatchingFiles(FileOp):
    signature = "pattern: string -> filenames: string"

    def shape(self, op: Operation) -> Dims:
        return (None,)

    def kernel(self, op: Operation, patterns: Value) -> Value:
        return string_array(sorted(os.fsencode(path) for each in patterns.flat for path in matching_paths(each)))


@register
class SerializeTensor(Op):
    signature = "tensor: T -> serialized: string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def kernel(self, op: Operation, tensor: Value) -> Value:
        if tensor.dtype == object:
            return string_array(tensors.tensor_proto(tensor).SerializeToString())
        proto = protos.TensorProto(
            dtype=int(op.attrs["T"]), tensor_shape=tensors.shape_proto(tensor.shape), tensor_content=tensor.tobytes()
        )
        return string_array(proto.SerializeToString())


@register
class ParseTensor(Op):
    signature = "serialized: string -> output: out_type"
    differentiable = False

    def kernel(self, op: Operation, serialized: Value) -> Value:
        proto = parsed(protos.TensorProto, single_string(serialized))
        if proto.dtype != int(op.attrs["out_type"]):
            raise ValueError(f"The serialized tensor is not of type {op.attrs['out_type'].name}")
        return tensors.tensor_value(proto)


@register
class DecodeCompressed(Op):
    signature = "bytes: string -> output: string"
    attrs = "compression_type: string = ''"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, packed: Value) -> Value:
        if not op.attrs["compression_type"]:
            return packed
        bits = records.window_bits(op.attrs["compression_type"])
        return np.array([self._inflated(item, bits) for item in packed.flat], object).reshape(packed.shape)

    def _inflated(self, data: bytes, bits: int) -> bytes:
        inflater = zlib.decompressobj(bits)
        try:
            result = inflater.decompress(data, records.RECORD_BYTES)
        except zlib.error as error:
            raise errors.DataLossError.of(f"Invalid compressed data: {error}") from None
        if not inflater.eof:
            raise errors.DataLossError.of(f"The compressed data is truncated, or over {records.RECORD_BYTES} bytes")
        return result

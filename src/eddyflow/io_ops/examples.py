"""Parsing Example and SequenceExample records. A single record is parsed as a batch of one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.formats import protos
from eddyflow.graph import Dims, DType, Op, Operation, Value, register, shapes
from eddyflow.io_ops.files import parsed
from eddyflow.ops.conversion import single_string, string_array

_KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
Row = Any  # One feature's values in one record, or None if it is missing there.


def _values(feature: Any, key: str, dtype: DType) -> Row:
    kind = None if feature is None else feature.WhichOneof("kind")
    if kind is None:
        return None
    if kind != _KINDS[dtype.name]:
        raise ValueError(f"Key: {key}. Data types don't match: expected {dtype.name}, but the record has a {kind}")
    values = getattr(feature, kind).value
    return np.array(values[:] if kind == "bytes_list" else values, dtype.numpy)


def _column(features: Sequence[Any], key: str, dtype: DType) -> list[Row]:
    return [_values(each.get(key), key, dtype) for each in features]


def _blank(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    return np.full(shape, b"" if dtype.kind == "S" else 0, dtype.numpy)


def _fixed(rows: list[Row], key: str, dtype: DType, dims: Dims, default: Value) -> np.ndarray:
    count = math.prod(dims)
    result = np.empty((len(rows), count), dtype.numpy)
    for index, row in enumerate(rows):
        if row is None:
            if default is None or (count and not default.size):
                raise ValueError(f"Feature: {key} (data type: {dtype.name}) is required but could not be found.")
            row = default.ravel()
        if len(row) != count:
            raise ValueError(
                f"Key: {key}, Index: {index}. Can't parse serialized Example: it has {len(row)} values, "
                f"but the shape {list(dims)} takes {count}"
            )
        result[index] = row
    return result.reshape(len(rows), *dims)


def _padded(rows: list[Row], key: str, dtype: DType, dims: Dims, padding: Value) -> np.ndarray:
    """Rows of any number of elements of shape `dims`."""
    count, lengths = math.prod(dims), [0 if row is None else len(row) for row in rows]
    if any(length % count for length in lengths):
        raise ValueError(f"Key: {key}. The number of values is not a multiple of the size of the shape {list(dims)}")
    result = np.full((len(rows), max(lengths, default=0)), padding.reshape(()), dtype.numpy)
    for target, row, length in zip(result, rows, lengths):
        target[:length] = row if length else ()
    return result.reshape(len(rows), result.shape[1] // count, *dims)


def _sparse(rows: list[Row], places: np.ndarray, outer: Sequence[int], dtype: DType) -> tuple[Any, Any, Any]:
    """Indices, values and shape, where each row lies at its entry of `places` within the shape `outer`."""
    lengths = np.array([0 if row is None else len(row) for row in rows], np.int64)
    within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    values = np.concatenate([np.empty(0, dtype.numpy), *(row for row in rows if row is not None)])
    return np.column_stack([np.repeat(places, lengths, 0), within]), values, np.array([*outer, lengths.max(initial=0)])


def _outputs(sparse: list[Any], dense: list[Any], single: bool) -> list[Any]:
    """In the ops' order: all indices, all values, all shapes, and the dense tensors."""
    if single:
        sparse = [(indices[:, 1:], values, shape[1:]) for indices, values, shape in sparse]
        dense = [batch[0, ...] for batch in dense]
    return [parts[which] for which in range(3) for parts in sparse] + dense


def _parse_features(
    features: Sequence[Any],
    sparse_keys: Any,
    sparse_types: Any,
    dense_keys: Any,
    dense_types: Any,
    dense_shapes: Any,
    defaults: Any,
    single: bool,
) -> list[Any]:
    places = np.arange(len(features))[:, None]
    sparse = [
        _sparse(_column(features, key, dtype), places, [len(features)], dtype)
        for key, dtype in zip(sparse_keys, sparse_types)
    ]
    dense = []
    for key, dtype, dims, default in zip(dense_keys, dense_types, dense_shapes, defaults):
        rows = _column(features, key, dtype)
        dense.append(
            _padded(rows, key, dtype, dims[1:], default)
            if dims and dims[0] is None
            else _fixed(rows, key, dtype, dims, default)
        )
    return _outputs(sparse, dense, single)


def _feature_shapes(sparse_types: Any, dense_types: Any, dense_shapes: Any, outer: tuple[Any, ...]) -> list[Dims]:
    for dtype in (*sparse_types, *dense_types):
        if dtype.name not in _KINDS:
            raise TypeError(f"A feature must be float32, int64 or string, not {dtype.name}")
    count, rank = len(sparse_types), len(outer) + 1
    return [(None, rank)] * count + [(None,)] * count + [(rank,)] * count + [(*outer, *dims) for dims in dense_shapes]


def _keys(values: Sequence[Value]) -> list[str]:
    return [single_string(value).decode() for value in values]


def _batch(serialized: Value) -> list[bytes]:
    if serialized.ndim != 1:
        raise ValueError(f"Expected serialized to be a vector, got shape: {list(serialized.shape)}")
    return serialized.tolist()


def _outputs_named(prefix: str, count: str, dense_types: str) -> str:
    return (
        f"{prefix}sparse_indices: {count}*int64, {prefix}sparse_values: {prefix}sparse_types, "
        f"{prefix}sparse_shapes: {count}*int64, {prefix}dense_values: {dense_types}"
    )


@register
class ParseExample(Op):
    signature = (
        "serialized: string, names: string, sparse_keys: Nsparse*string, dense_keys: Ndense*string, "
        "dense_defaults: Tdense -> " + _outputs_named("", "Nsparse", "Tdense")
    )
    attrs = "sparse_types: list(type); Tdense: list(type); dense_shapes: list(shape)"
    differentiable = False
    single = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        outer = shapes.with_rank(op.inputs[0].dims, 0 if self.single else 1)
        return _feature_shapes(op.attrs["sparse_types"], op.attrs["Tdense"], op.attrs["dense_shapes"], outer)

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        middle, end = 1 + op.attrs["Nsparse"], 1 + op.attrs["Nsparse"] + op.attrs["Ndense"]
        return self._parse(op, _batch(serialized), _keys(rest[1:middle]), _keys(rest[middle:end]), rest[end:])

    def _parse(self, op: Operation, batch: list[bytes], sparse_keys: Any, dense_keys: Any, defaults: Any) -> Any:
        features = [parsed(protos.Example, record).features.feature for record in batch]
        return _parse_features(
            features,
            sparse_keys,
            op.attrs["sparse_types"],
            dense_keys,
            op.attrs["Tdense"],
            op.attrs["dense_shapes"],
            defaults,
            self.single,
        )


@register
class ParseSingleExample(ParseExample):
    signature = "serialized: string, dense_defaults: Tdense -> " + _outputs_named("", "num_sparse", "Tdense")
    attrs = ParseExample.attrs + "; sparse_keys: list(string); dense_keys: list(string)"
    single = True

    def kernel(self, op: Operation, serialized: Value, *defaults: Value) -> Any:
        return self._parse(op, [single_string(serialized)], op.attrs["sparse_keys"], op.attrs["dense_keys"], defaults)


_GROUPS = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
_SEQUENCE_OUTPUTS = (
    _outputs_named("context_", "Ncontext_sparse", "Tcontext_dense")
    + ", "
    + _outputs_named("feature_list_", "Nfeature_list_sparse", "feature_list_dense_types")
)


@register
class ParseSingleSequenceExample(Op):
    signature = (
        "serialized: string, feature_list_dense_missing_assumed_empty: string, "
        + "".join(f"{group}_keys: N{group}*string, " for group in _GROUPS)
        + "context_dense_defaults: Tcontext_dense, debug_name: string -> "
        + _SEQUENCE_OUTPUTS
    )
    attrs = (
        "".join(f"N{group}: int = 0; " for group in _GROUPS)
        + """context_sparse_types: list(type) = [];
        Tcontext_dense: list(type) = []; feature_list_dense_types: list(type) = [];
        feature_list_sparse_types: list(type) = []; context_dense_shapes: list(shape) = [];
        feature_list_dense_shapes: list(shape) = []"""
    )
    differentiable = False
    single = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        attrs, outer = op.attrs, shapes.with_rank(op.inputs[0].dims, 0 if self.single else 1)
        return [
            *_feature_shapes(
                attrs["context_sparse_types"], attrs["Tcontext_dense"], attrs["context_dense_shapes"], outer
            ),
            *_feature_shapes(
                attrs["feature_list_sparse_types"],
                attrs["feature_list_dense_types"],
                attrs["feature_list_dense_shapes"],
                (*outer, None),
            ),
            *[outer] * (0 if self.single else attrs["Nfeature_list_dense"]),
        ]

    def kernel(self, op: Operation, serialized: Value, optional: Value, *rest: Value) -> Any:
        keys = {}
        for group in _GROUPS:
            keys[group], rest = _keys(rest[: op.attrs["N" + group]]), rest[op.attrs["N" + group] :]
        return self._parse(op, [single_string(serialized)], keys, [key.decode() for key in optional.flat], rest)

    def _parse(self, op: Operation, batch: list[bytes], keys: dict[str, Any], optional: Any, defaults: Any) -> Any:
        attrs, examples = op.attrs, [parsed(protos.SequenceExample, record) for record in batch]
        context = _parse_features(
            [example.context.feature for example in examples],
            keys["context_sparse"],
            attrs["context_sparse_types"],
            keys["context_dense"],
            attrs["Tcontext_dense"],
            attrs["context_dense_shapes"],
            defaults,
            self.single,
        )
        sparse, dense, lengths = [], [], []
        for key, dtype in zip(keys["feature_list_sparse"], attrs["feature_list_sparse_types"]):
            rows, present = self._steps(examples, key, dtype, True)
            sparse.append(_sparse(rows, np.argwhere(present), present.shape, dtype))
        for key, dtype, dims in zip(
            keys["feature_list_dense"], attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"]
        ):
            rows, present = self._steps(examples, key, dtype, key in optional)
            dense.append(_blank((*present.shape, *dims), dtype))
            dense[-1][present] = _fixed(rows, key, dtype, dims, None)
            lengths.append(present.sum(1))
        return context + _outputs(sparse, dense, self.single) + ([] if self.single else lengths)

    def _steps(self, examples: list[Any], key: str, dtype: DType, optional: bool) -> tuple[list[Row], np.ndarray]:
        """The rows of all steps of all examples, and a mask [example, step] of where they belong."""
        lists = [example.feature_lists.feature_list.get(key) for example in examples]
        if not optional and any(each is None for each in lists):
            raise ValueError(f"Feature list '{key}' is required but could not be found; see allow_missing")
        steps = [() if each is None else each.feature for each in lists]
        lengths = np.array([len(each) for each in steps], np.int64)
        rows = [_values(feature, key, dtype) for each in steps for feature in each]
        return rows, np.arange(lengths.max(initial=0)) < lengths[:, None]


@register
class ParseSequenceExample(ParseSingleSequenceExample):
    signature = (
        "serialized: string, debug_name: string, context_dense_defaults: Tcontext_dense -> "
        f"{_SEQUENCE_OUTPUTS}, feature_list_dense_lengths: Nfeature_list_dense*int64"
    )
    attrs = (
        ParseSingleSequenceExample.attrs
        + "; feature_list_dense_missing_assumed_empty: list(string)"
        + "".join(f"; {group}_keys: list(string)" for group in _GROUPS)
    )
    single = False

    def kernel(self, op: Operation, serialized: Value, names: Value, *defaults: Value) -> Any:
        return self._parse(
            op,
            _batch(serialized),
            {group: op.attrs[group + "_keys"] for group in _GROUPS},
            op.attrs["feature_list_dense_missing_assumed_empty"],
            defaults,
        )


@register
class DecodeJSONExample(Op):
    signature = "json_examples: string -> binary_examples: string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, texts: Value) -> Value:
        from google.protobuf import json_format

        try:
            binary = [json_format.Parse(text, protos.Example()).SerializeToString() for text in texts.flat]
        except json_format.ParseError as error:
            raise ValueError(f"Error while parsing JSON: {error}") from None
        return string_array(binary).reshape(texts.shape)

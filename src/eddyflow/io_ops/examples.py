"""Parsing Example and SequenceExample records. A single record is parsed as a batch of one.

The ops for a single record also have `kernel_over_rows`, with which a dataset parses many in one call.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.formats import protos
from eddyflow.graph import Dims, DType, Op, Operation, Value, register, shapes
from eddyflow.io_ops import batches
from eddyflow.io_ops.example_scanning import MISSING, Steps, Values, scan
from eddyflow.ops.conversion import single_string, string_array

_FEATURE_TYPES = ("string", "float32", "int64")


class _Request(NamedTuple):
    """What to take from the features, or from the feature lists, of each record."""

    sparse_keys: Sequence[str]
    sparse_types: Sequence[DType]
    dense_keys: Sequence[str]
    dense_types: Sequence[DType]
    dense_shapes: Sequence[Any]
    ragged_keys: Sequence[str] = ()
    ragged_types: Sequence[DType] = ()

    @property
    def wanted(self) -> tuple[tuple[str, DType], ...]:
        return (
            *zip(self.sparse_keys, self.sparse_types, strict=True),
            *zip(self.dense_keys, self.dense_types, strict=True),
            *zip(self.ragged_keys, self.ragged_types, strict=True),
        )

    def split(self, found: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The sparse, dense and ragged ones of what was found under the `wanted` keys."""
        middle, end = len(self.sparse_keys), len(self.sparse_keys) + len(self.dense_keys)
        return found[:middle], found[middle:end], found[end:]


def _lengths(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 0)


def _is_padded(dims: Dims) -> bool:
    return bool(dims) and dims[0] is None


def _fixed(values: Values, key: str, dims: Dims, default: Value) -> np.ndarray:
    size, (flat, counts) = math.prod(dims), values
    present = counts == size
    if np.count_nonzero(present) == len(counts):
        return flat.reshape(len(counts), *dims)
    has_default = default is not None and bool(default.size or not size)
    for index in np.flatnonzero(~present & (counts != MISSING) if has_default else ~present)[:1]:
        if counts[index] == MISSING:
            name = "string" if flat.dtype == object else flat.dtype.name
            raise ValueError(f"Feature: {key} (data type: {name}) is required but could not be found.")
        raise ValueError(
            f"Key: {key}, Index: {index}. Can't parse serialized Example: it has {counts[index]} values, "
            f"but the shape {list(dims)} takes {size}"
        )
    if default.size != size:
        raise ValueError(f"The default of {key} has the shape {list(default.shape)}, and not {list(dims)}")
    result = np.empty((len(counts), size), flat.dtype)
    result[:] = default.ravel()
    result[present] = flat.reshape(np.count_nonzero(present), size)
    return result.reshape(len(counts), *dims)


def _whole_items(values: Values, key: str, dims: Dims) -> tuple[np.ndarray, np.ndarray]:
    """The values as items of shape `dims`, and how many each record has."""
    lengths, left = np.divmod(_lengths(values.counts), max(math.prod(dims), 1))
    if left.any():
        raise ValueError(f"Key: {key}. The number of values is not a multiple of the size of the shape {list(dims)}")
    return values.flat.reshape(lengths.sum(), *dims), lengths


def _padded(items: np.ndarray, lengths: np.ndarray, padding: Any) -> np.ndarray:
    result = np.full((len(lengths), lengths.max(initial=0), *items.shape[1:]), padding, items.dtype)
    result[np.arange(result.shape[1]) < lengths[:, None]] = items
    return result


def _row_splits(counts: np.ndarray) -> np.ndarray:
    return np.append(0, _lengths(counts).cumsum())


def _in_output_order(sparse: list[Any], dense: list[Any]) -> list[Any]:
    """All indices, all values, all shapes, and the dense tensors."""
    return [parts[which] for which in range(3) for parts in sparse] + dense


def _features(request: _Request, found: list[Values], defaults: Sequence[Value]) -> list[Any]:
    sparse, dense, _ = request.split(found)
    coordinates = []
    for flat, counts in sparse:
        lengths = _lengths(counts)
        coordinates.append((batches.coordinates(lengths), flat, [len(lengths), lengths.max(initial=0)]))
    arrays = [
        _padded(*_whole_items(values, key, dims[1:]), default.reshape(()))
        if _is_padded(dims)
        else _fixed(values, key, dims, default)
        for values, key, dims, default in zip(dense, request.dense_keys, request.dense_shapes, defaults)
    ]
    return _in_output_order(coordinates, arrays)


def _features_by_record(request: _Request, found: list[Values], defaults: Sequence[Value]) -> list[Any]:
    """As `_features`, but each result is a column: item i is what record i gives alone."""
    sparse, dense, _ = request.split(found)
    coordinates = []
    for flat, counts in sparse:
        lengths = _lengths(counts)
        coordinates.append((batches.ranges(lengths), batches.split(flat, lengths), lengths[:, None]))
    arrays = [
        batches.split(*_whole_items(values, key, dims[1:])) if _is_padded(dims) else _fixed(values, key, dims, default)
        for values, key, dims, default in zip(dense, request.dense_keys, request.dense_shapes, defaults)
    ]
    return _in_output_order(coordinates, arrays)


def _dense_steps(request: _Request, dense: list[Steps], optional: Sequence[str]) -> list[tuple[Any, Any]]:
    """For each dense feature list, the steps of all records, and how many each has."""
    found = []
    for (values, lengths), key, dims in zip(dense, request.dense_keys, request.dense_shapes):
        if key not in optional and (lengths == MISSING).any():
            raise ValueError(f"Feature list '{key}' is required but could not be found; see allow_missing")
        found.append((_fixed(values, key, dims, None), _lengths(lengths)))
    return found


def _sparse_steps(steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The [record, step, place] of each value, and for each record its number of steps and its longest step."""
    lengths, counts = _lengths(steps.lengths), _lengths(steps.values.counts)
    owners, within = batches.coordinates(lengths), batches.coordinates(counts)
    longest = np.zeros_like(lengths)
    np.maximum.at(longest, owners[:, 0], counts)
    return np.column_stack([owners[within[:, 0]], within[:, 1]]), lengths, longest


def _feature_lists(request: _Request, found: list[Steps], optional: Sequence[str]) -> list[Any]:
    """The sparse and the dense results, and then the lengths of the dense ones."""
    sparse, dense, _ = request.split(found)
    coordinates = []
    for steps in sparse:
        indices, lengths, longest = _sparse_steps(steps)
        coordinates.append((indices, steps.values.flat, [len(lengths), lengths.max(initial=0), longest.max(initial=0)]))
    joined = _dense_steps(request, dense, optional)
    arrays = [_padded(items, lengths, batches.blank(items.dtype)) for items, lengths in joined]
    return _in_output_order(coordinates, arrays) + [lengths for _, lengths in joined]


def _feature_lists_by_record(request: _Request, found: list[Steps], optional: Sequence[str]) -> list[Any]:
    sparse, dense, _ = request.split(found)
    coordinates = []
    for steps in sparse:
        indices, lengths, longest = _sparse_steps(steps)
        totals = np.bincount(indices[:, 0], minlength=len(lengths))
        parts = batches.split(indices[:, 1:], totals), batches.split(steps.values.flat, totals)
        coordinates.append((*parts, np.column_stack([lengths, longest])))
    return _in_output_order(coordinates, [batches.split(*each) for each in _dense_steps(request, dense, optional)])


def _feature_shapes(sparse_types: Any, dense_types: Any, dense_shapes: Any, outer: tuple[Any, ...]) -> list[Dims]:
    for dtype in (*sparse_types, *dense_types):
        if dtype.name not in _FEATURE_TYPES:
            raise TypeError(f"A feature must be float32, int64 or string, not {dtype.name}")
    count, rank = len(sparse_types), len(outer) + 1
    return [(None, rank)] * count + [(None,)] * count + [(rank,)] * count + [(*outer, *dims) for dims in dense_shapes]


def _keys(values: Sequence[Value]) -> list[str]:
    return [single_string(value).decode(errors="surrogateescape") for value in values]


def _key_vector(keys: Value) -> list[str]:
    return [key.decode(errors="surrogateescape") for key in keys.flat]


def _batch(serialized: Value) -> list[bytes]:
    if serialized.ndim != 1:
        raise ValueError(f"Expected serialized to be a vector, got shape: {list(serialized.shape)}")
    return serialized.tolist()


def _first_rows(columns: list[Any]) -> list[Any]:
    return [batches.row(column, 0) for column in columns]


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
    rank = 1

    def shapes(self, op: Operation) -> Sequence[Dims]:
        outer = shapes.with_rank(op.inputs[0].dims, self.rank)
        return _feature_shapes(op.attrs["sparse_types"], op.attrs["Tdense"], op.attrs["dense_shapes"], outer)

    def request(self, op: Operation, sparse_keys: Sequence[str], dense_keys: Sequence[str]) -> _Request:
        return _Request(sparse_keys, op.attrs["sparse_types"], dense_keys, op.attrs["Tdense"], op.attrs["dense_shapes"])

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        middle, end = 1 + op.attrs["Nsparse"], 1 + op.attrs["Nsparse"] + op.attrs["Ndense"]
        request = self.request(op, _keys(rest[1:middle]), _keys(rest[middle:end]))
        return _features(request, scan(_batch(serialized), request.wanted)[0], rest[end:])


@register
class ParseSingleExample(ParseExample):
    signature = "serialized: string, dense_defaults: Tdense -> " + _outputs_named("", "num_sparse", "Tdense")
    attrs = ParseExample.attrs + "; sparse_keys: list(string); dense_keys: list(string)"
    rank = 0

    def kernel(self, op: Operation, serialized: Value, *defaults: Value) -> Any:
        return _first_rows(self.kernel_over_rows(op, [single_string(serialized)], *defaults))

    def kernel_over_rows(self, op: Operation, records: list[bytes], *defaults: Value) -> list[Any]:
        request = self.request(op, op.attrs["sparse_keys"], op.attrs["dense_keys"])
        return _features_by_record(request, scan(records, request.wanted)[0], defaults)


def _outer_dims(serialized: Dims) -> tuple[Any, ...]:
    if serialized is not None and len(serialized) > 1:
        raise ValueError(f"Expected serialized to be a scalar or a vector, got shape: {list(serialized)}")
    return serialized or ()


def _ragged_features(found: list[Values]) -> list[Any]:
    return [values.flat for values in found] + [_row_splits(values.counts) for values in found]


@register
class ParseExampleV2(ParseExample):
    """TensorFlow 2's form, for one record or a batch, with ragged results as well."""

    signature = (
        "serialized: string, names: string, sparse_keys: string, dense_keys: string, ragged_keys: string, "
        f"dense_defaults: Tdense -> {_outputs_named('', 'num_sparse', 'Tdense')}, "
        "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types"
    )
    attrs = ParseExample.attrs + "; ragged_value_types: list(type) = []; ragged_split_types: list(type) = []"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        attrs, dims = op.attrs, op.inputs[0].dims
        found = _feature_shapes(attrs["sparse_types"], attrs["Tdense"], attrs["dense_shapes"], _outer_dims(dims))
        return [None] * len(op.outputs) if dims is None else found + [(None,)] * (len(op.outputs) - len(found))

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        sparse_keys, dense_keys, ragged_keys = map(_key_vector, rest[1:4])
        request = self.request(op, sparse_keys, dense_keys)
        request = request._replace(ragged_keys=ragged_keys, ragged_types=op.attrs["ragged_value_types"])
        is_batch = bool(_outer_dims(serialized.shape))
        found = scan(serialized.ravel().tolist(), request.wanted)[0]
        ragged = _ragged_features(request.split(found)[2])
        if is_batch:
            return _features(request, found, rest[4:]) + ragged
        return _first_rows(_features_by_record(request, found, rest[4:])) + ragged


_GROUPS = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
_CONTEXT_OUTPUTS = _outputs_named("context_", "Ncontext_sparse", "Tcontext_dense")
_LIST_OUTPUTS = _outputs_named("feature_list_", "Nfeature_list_sparse", "feature_list_dense_types")
_LIST_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense*int64"


def _sequence_requests(op: Operation, keys: Sequence[Sequence[str]]) -> tuple[_Request, _Request]:
    """For the context and for the feature lists, given the keys of each of `_GROUPS`."""
    attrs = op.attrs
    return (
        _Request(
            keys[0], attrs["context_sparse_types"], keys[1], attrs["Tcontext_dense"], attrs["context_dense_shapes"]
        ),
        _Request(
            keys[2],
            attrs["feature_list_sparse_types"],
            keys[3],
            attrs["feature_list_dense_types"],
            attrs["feature_list_dense_shapes"],
        ),
    )


def _sequence_shapes(op: Operation, outer: tuple[Any, ...]) -> tuple[list[Dims], list[Dims]]:
    context, lists = _sequence_requests(op, [()] * len(_GROUPS))
    return (
        _feature_shapes(context.sparse_types, context.dense_types, context.dense_shapes, outer),
        _feature_shapes(lists.sparse_types, lists.dense_types, lists.dense_shapes, (*outer, None)),
    )


@register
class ParseSingleSequenceExample(Op):
    signature = (
        "serialized: string, feature_list_dense_missing_assumed_empty: string, "
        + "".join(f"{group}_keys: N{group}*string, " for group in _GROUPS)
        + f"context_dense_defaults: Tcontext_dense, debug_name: string -> {_CONTEXT_OUTPUTS}, {_LIST_OUTPUTS}"
    )
    attrs = (
        "".join(f"N{group}: int = 0; " for group in _GROUPS)
        + """context_sparse_types: list(type) = [];
        Tcontext_dense: list(type) = []; feature_list_dense_types: list(type) = [];
        feature_list_sparse_types: list(type) = []; context_dense_shapes: list(shape) = [];
        feature_list_dense_shapes: list(shape) = []"""
    )
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        context, lists = _sequence_shapes(op, shapes.with_rank(op.inputs[0].dims, 0))
        return context + lists

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        return _first_rows(self.kernel_over_rows(op, [single_string(serialized)], *rest))

    def kernel_over_rows(self, op: Operation, records: list[bytes], optional: Value, *rest: Value) -> list[Any]:
        keys = []
        for group in _GROUPS:
            keys.append(_keys(rest[: op.attrs["N" + group]]))
            rest = rest[op.attrs["N" + group] :]
        context, lists = _sequence_requests(op, keys)
        features, steps = scan(records, context.wanted, lists.wanted)
        return [
            *_features_by_record(context, features, rest),
            *_feature_lists_by_record(lists, steps, _key_vector(optional)),
        ]


@register
class ParseSequenceExample(Op):
    signature = (
        "serialized: string, debug_name: string, context_dense_defaults: Tcontext_dense -> "
        f"{_CONTEXT_OUTPUTS}, {_LIST_OUTPUTS}, {_LIST_LENGTHS}"
    )
    attrs = (
        ParseSingleSequenceExample.attrs
        + "; feature_list_dense_missing_assumed_empty: list(string)"
        + "".join(f"; {group}_keys: list(string)" for group in _GROUPS)
    )
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        outer = shapes.with_rank(op.inputs[0].dims, 1)
        context, lists = _sequence_shapes(op, outer)
        return context + lists + [outer] * op.attrs["Nfeature_list_dense"]

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        context, lists = _sequence_requests(op, [op.attrs[group + "_keys"] for group in _GROUPS])
        features, steps = scan(_batch(serialized), context.wanted, lists.wanted)
        optional = op.attrs["feature_list_dense_missing_assumed_empty"]
        return _features(context, features, rest[1:]) + _feature_lists(lists, steps, optional)


@register
class ParseSequenceExampleV2(Op):
    """TensorFlow 2's form, for one record or a batch, with ragged results as well."""

    signature = (
        "serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: string, "
        "context_ragged_keys: string, feature_list_sparse_keys: string, feature_list_dense_keys: string, "
        "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
        f"context_dense_defaults: Tcontext_dense -> {_CONTEXT_OUTPUTS}, "
        "context_ragged_values: context_ragged_value_types, context_ragged_row_splits: context_ragged_split_types, "
        f"{_LIST_OUTPUTS}, {_LIST_LENGTHS}, feature_list_ragged_values: feature_list_ragged_value_types, "
        "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
        "feature_list_ragged_inner_splits: feature_list_ragged_split_types"
    )
    attrs = ParseSingleSequenceExample.attrs.replace("Ncontext_dense: int = 0; ", "") + "".join(
        f"; {group}_ragged_{part}_types: list(type) = []"
        for group in ("context", "feature_list")
        for part in ("value", "split")
    )
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        attrs, dims = op.attrs, op.inputs[0].dims
        context, lists = _sequence_shapes(op, _outer_dims(dims))
        if dims is None:
            return [None] * len(op.outputs)
        return [
            *context,
            *[(None,)] * (2 * len(attrs["context_ragged_value_types"])),
            *lists,
            *[dims] * attrs["Nfeature_list_dense"],
            *[(None,)] * (3 * len(attrs["feature_list_ragged_value_types"])),
        ]

    def kernel(self, op: Operation, serialized: Value, *rest: Value) -> Any:
        keys, may_lack, defaults = list(map(_key_vector, rest[1:7])), rest[7], rest[8:]
        context, lists = _sequence_requests(op, keys[:2] + keys[3:5])
        context = context._replace(ragged_keys=keys[2], ragged_types=op.attrs["context_ragged_value_types"])
        lists = lists._replace(ragged_keys=keys[5], ragged_types=op.attrs["feature_list_ragged_value_types"])
        optional = [key for key, is_optional in zip(lists.dense_keys, may_lack.flat, strict=True) if is_optional]
        is_batch = bool(_outer_dims(serialized.shape))
        features, steps = scan(serialized.ravel().tolist(), context.wanted, lists.wanted)
        _, dense, ragged = lists.split(steps)
        if is_batch:
            first, second = _features(context, features, defaults), _feature_lists(lists, steps, optional)
        else:
            first = _first_rows(_features_by_record(context, features, defaults))
            lengths = [_lengths(each.lengths) for each in dense]
            second = _first_rows(_feature_lists_by_record(lists, steps, optional) + lengths)
        return [
            *first,
            *_ragged_features(context.split(features)[2]),
            *second,
            *(each.values.flat for each in ragged),
            *(_row_splits(each.lengths) for each in ragged),
            *(_row_splits(each.values.counts) for each in ragged),
        ]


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

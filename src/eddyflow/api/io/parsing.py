"""Reading files, and parsing Examples, CSV lines and serialized tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import listed
from eddyflow.graph import Operation, Tensor, as_dtype, dtypes, name_scope, shapes
from eddyflow.io_ops import csv_fields, examples, files  # noqa: F401  (the op definitions)
from eddyflow.ops import convert, raw


def read_file(filename: TensorInput, name: str | None = None) -> Tensor:
    """Every byte of a file, in one string scalar."""
    return raw.ReadFile(filename, name=name)


def write_file(filename: TensorInput, contents: TensorInput, name: str | None = None) -> Operation:
    """An op that writes the string `contents` to a file."""
    return raw.WriteFile(filename, contents, name=name)


def matching_files(pattern: TensorInput, name: str | None = None) -> Tensor:
    """The paths that match a shell pattern, as a vector of strings."""
    return raw.MatchingFiles(pattern, name=name)


def serialize_tensor(tensor: TensorInput, name: str | None = None) -> Tensor:
    """A tensor as a serialized TensorProto."""
    return raw.SerializeTensor(tensor, name=name)


def decode_json_example(json_examples: TensorInput, name: str | None = None) -> Tensor:
    """Each Example converted from JSON to its binary form."""
    return raw.DecodeJSONExample(json_examples, name=name)


def decode_compressed(bytes: TensorInput, compression_type: str = "", name: str | None = None) -> Tensor:
    """Each string decompressed as `compression_type` says: "ZLIB", "GZIP", or "" for not at all."""
    return raw.DecodeCompressed(bytes, compression_type=compression_type, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """The tensor that a serialized TensorProto holds."""
    return raw.ParseTensor(serialized, out_type=out_type, name=name)


def check_columns(select_cols: Any, record_defaults: Any) -> list[int]:
    columns = [] if select_cols is None else [int(column) for column in select_cols]
    if columns != sorted(set(columns)) or min(columns, default=0) < 0:
        raise ValueError("select_cols must be strictly increasing and not negative")
    if columns and len(columns) != len(record_defaults):
        raise ValueError("`record_defaults` needs one entry for each of `select_cols`.")
    return columns


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Any = None,
) -> list[Tensor]:
    """One tensor for each column of the CSV lines `records`. `record_defaults` gives the dtypes and defaults."""
    return raw.DecodeCSV(
        records,
        list(record_defaults),
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=check_columns(select_cols, record_defaults),
        name=name,
    )


class FixedLenFeature(NamedTuple):
    """Describes a feature of one fixed shape, with a default for examples that lack it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Describes a feature that is a sequence of any length, whose items have one fixed shape."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Describes a feature with any number of values, which is parsed into a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """Describes a SparseTensor whose indices and values are stored as separate features."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Request:
    """The features to parse, as the ops take them. In a feature list (`steps`), a dense feature has fixed size."""

    def __init__(self, features: dict[str, Any] | None, steps: bool = False) -> None:
        self.features = features or {}
        self.sparse: dict[str, Any] = {}  # Each key's dtype.
        self.dense: dict[str, Any] = {}
        self.dense_shapes: list[Any] = []
        self.defaults: list[Tensor] = []
        for key, feature in sorted(self.features.items()):
            if isinstance(feature, VarLenFeature):
                self.sparse[key] = as_dtype(feature.dtype)
            elif isinstance(feature, SparseFeature) and not steps:
                self.sparse.update(dict.fromkeys(listed(feature.index_key), dtypes.int64))
                self.sparse[feature.value_key] = as_dtype(feature.dtype)
            elif isinstance(feature, FixedLenSequenceFeature if steps else (FixedLenFeature, FixedLenSequenceFeature)):
                self._add_dense(key, feature, isinstance(feature, FixedLenSequenceFeature) and not steps)
            else:
                raise ValueError(f"The feature {key} cannot be a {type(feature).__name__} here: {feature!r}")

    def _add_dense(self, key: str, feature: Any, padded: bool) -> None:
        dims, dtype, default = shapes.as_dims(feature.shape), as_dtype(feature.dtype), feature.default_value
        if not shapes.is_known(dims):
            raise ValueError(f"All dimensions of the shape of feature {key} need to be known, not {feature.shape}")
        if padded and not feature.allow_missing:
            raise ValueError(f"The FixedLenSequenceFeature {key} needs allow_missing=True outside a feature list.")
        if default is None:
            default = (b"" if dtype is dtypes.string else 0) if padded else np.empty(0, dtype.numpy)
        elif not isinstance(default, Tensor):
            default = raw.Reshape(convert(default, dtype), np.array(() if padded else dims, np.int32))
        self.dense[key] = dtype
        self.dense_shapes.append((None, *dims) if padded else dims)
        self.defaults.append(convert(default, dtype))

    def take(self, outputs: list[Tensor]) -> dict[str, Any]:
        """The features, from the front of an op's `outputs`, which are removed."""
        indices, values, sizes = ([outputs.pop(0) for _ in self.sparse] for _ in range(3))
        found: dict[str, Any] = dict(zip(self.sparse, map(SparseTensor, indices, values, sizes)))
        found.update({key: outputs.pop(0) for key in self.dense})
        return {
            key: _merged(feature, found) if isinstance(feature, SparseFeature) else found[key]
            for key, feature in self.features.items()
        }


def _merged(feature: SparseFeature, found: dict[str, SparseTensor]) -> SparseTensor:
    values = found[feature.value_key]
    columns = [found[key].values[:, None] for key in listed(feature.index_key)]
    parts = [
        raw.ConcatV2([values.indices[:, :-1], *columns], 1),
        values.values,
        raw.ConcatV2([values.dense_shape[:-1], listed(feature.size)], 0),
    ]
    if not feature.already_sorted:
        parts[:2] = raw.SparseReorder(*parts)
    return SparseTensor(*parts)


def _required(features: Any) -> _Request:
    if not features:
        raise ValueError("Missing features: there is nothing to parse.")
    return _Request(features)


def parse_example(
    serialized: Any, features: dict[str, Any], name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A dict of tensors from a batch of serialized Examples, as `features` describes them."""
    with name_scope(name, "ParseExample", [serialized]):
        wanted = _required(features)
        return wanted.take(
            raw.ParseExample(
                serialized,
                [] if example_names is None else example_names,
                list(wanted.sparse),
                list(wanted.dense),
                wanted.defaults,
                sparse_types=wanted.sparse.values(),
                dense_shapes=wanted.dense_shapes,
            )
        )


def parse_single_example(
    serialized: Any, features: dict[str, Any], name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A dict of tensors from one serialized Example, as `features` describes them."""
    del example_names  # They only label error messages.
    with name_scope(name, "ParseSingleExample", [serialized]):
        wanted = _required(features)
        return wanted.take(
            raw.ParseSingleExample(
                serialized,
                wanted.defaults,
                num_sparse=len(wanted.sparse),
                sparse_keys=wanted.sparse,
                dense_keys=wanted.dense,
                sparse_types=wanted.sparse.values(),
                dense_shapes=wanted.dense_shapes,
            )
        )


def _sequence_request(context_features: Any, sequence_features: Any) -> tuple[Any, ...]:
    """The two requests, the keys of each group, the lists that may be missing, and the types and shapes."""
    if not (context_features or sequence_features):
        raise ValueError("Missing features: there is nothing to parse.")
    context, lists = _Request(context_features), _Request(sequence_features, steps=True)
    groups = {
        "context_sparse": context.sparse,
        "context_dense": context.dense,
        "feature_list_sparse": lists.sparse,
        "feature_list_dense": lists.dense,
    }
    attrs = {f"{group}_types": types.values() for group, types in groups.items() if group != "context_dense"}
    return (
        context,
        lists,
        {group: list(keys) for group, keys in groups.items()},
        [key for key in lists.dense if lists.features[key].allow_missing],
        {**attrs, "context_dense_shapes": context.dense_shapes, "feature_list_dense_shapes": lists.dense_shapes},
    )


def parse_single_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], ...]:
    """The context and the feature lists of one serialized SequenceExample, as two dicts."""
    with name_scope(name, "ParseSingleSequenceExample", [serialized]):
        context, lists, keys, optional, attrs = _sequence_request(context_features, sequence_features)
        outputs = raw.ParseSingleSequenceExample(
            serialized,
            optional,
            *keys.values(),
            context.defaults,
            "" if example_name is None else example_name,
            **attrs,
        )
        return context.take(outputs), lists.take(outputs)


def parse_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], ...]:
    """The context, the feature lists and their lengths from a batch of serialized SequenceExamples."""
    with name_scope(name, "ParseSequenceExample", [serialized]):
        context, lists, keys, optional, attrs = _sequence_request(context_features, sequence_features)
        for group, its_keys in keys.items():
            attrs.update({f"{group}_keys": its_keys, f"N{group}": len(its_keys)})
        outputs = raw.ParseSequenceExample(
            serialized,
            [] if example_names is None else example_names,
            context.defaults,
            feature_list_dense_missing_assumed_empty=optional,
            **attrs,
        )
        return context.take(outputs), lists.take(outputs), dict(zip(lists.dense, outputs))

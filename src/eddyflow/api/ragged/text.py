"""Cutting strings into pieces, of which each string has its own number, and putting pieces together."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.framework.wrapping import either
from eddyflow.api.ragged.tensor import RaggedTensor, as_ragged_or_dense, from_splits, with_ragged_rank
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.array import ragged
from eddyflow.ops.sizes import shaped


def _known_rank(x: Any) -> int:
    if x.shape.ndims is None:
        raise ValueError("The rank of the input must be statically known.")
    return x.shape.ndims


def _cut(input: Any, cut: Callable[[Tensor], Sequence[Tensor]]) -> list[Any]:
    """Each string replaced by a row. `cut` takes a vector, and gives the splits and one or more flat values."""
    texts = as_ragged_or_dense(input, dtypes.string)
    rank = _known_rank(texts)
    if rank == 0:
        return list(cut(texts[None])[1:])
    texts = with_ragged_rank(texts, rank - 1, dtypes.int64)
    splits, *values = cut(getattr(texts, "flat_values", texts))
    return [from_splits(each, *getattr(texts, "nested_row_splits", ()), splits) for each in values]


def _split(input: Any, result_type: str, to_sparse: Callable[[Tensor], Sequence[Tensor]]) -> Any:
    def cut(texts: Tensor) -> tuple[Tensor, Tensor]:
        indices, values, _ = to_sparse(texts)
        return ragged.splits_from_row_ids(indices[:, 0], ragged.count(texts)), values

    if result_type not in ("RaggedTensor", "SparseTensor"):
        raise ValueError("result_type must be 'RaggedTensor' or 'SparseTensor'.")
    texts = as_ragged_or_dense(input, dtypes.string)
    if texts.shape.ndims in (None, 1):
        if result_type == "SparseTensor":
            return SparseTensor(*to_sparse(texts))
        texts = shaped(raw.Identity(texts), (None,))
    (pieces,) = _cut(texts[None] if texts.shape.ndims == 0 else texts, cut)
    if result_type == "SparseTensor":
        return pieces.to_sparse()
    return pieces.values if texts.shape.ndims == 0 else pieces


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """The pieces of each string of a vector between delimiter characters, in a row for each string."""
    sep, source = either("sep", sep, "delimiter", delimiter, " "), convert(source, dtypes.string)
    source.shape.with_rank(1)
    return _split(source, result_type, lambda texts: raw.StringSplit(texts, sep, skip_empty=skip_empty, name=name))


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """The pieces of each string between occurrences of `sep`, or between runs of white space."""
    sep, input = "" if sep is None else sep, either("input", input, "source", source)
    return _split(input, result_type, lambda texts: raw.StringSplitV2(texts, sep, maxsplit=maxsplit, name=name))


def split_v2(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """`split` as in TensorFlow 2: the result is ragged, and has one more axis than the input."""
    return split(input, sep, maxsplit, "RaggedTensor", name=name)


def bytes_split(input: Any, name: str | None = None) -> Any:
    """Each string cut into its single bytes."""

    def cut(texts: Tensor) -> tuple[Tensor, Tensor]:
        pieces = string_split(texts, "", False, result_type="RaggedTensor")
        return pieces.row_splits, pieces.values

    with name_scope(name, "StringsByteSplit", [input]):
        return _cut(input, cut)[0]


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """The code points of each encoded string."""
    return _decoded(
        raw.UnicodeDecode, input, input_encoding, errors, replacement_char, replace_control_characters, name
    )[0]


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The code points of each encoded string, and the byte at which each starts."""
    points, starts = _decoded(
        raw.UnicodeDecodeWithOffsets, input, input_encoding, errors, replacement_char, replace_control_characters, name
    )
    return points, starts


def _decoded(
    decode: Callable[..., Any],
    input: Any,
    encoding: str,
    errors: str,
    replacement: int,
    controls: bool,
    name: str | None,
) -> list[Any]:
    options = dict(
        input_encoding=encoding, errors=errors, replacement_char=replacement, replace_control_characters=controls
    )
    return _cut(input, lambda texts: decode(texts, name=name, **options))


def _as_characters(points: Any, encoding: str, errors: str, replacement: int) -> Any:
    characters = unicode_encode(getattr(points, "flat_values", points)[:, None], encoding, errors, replacement)
    return from_splits(characters, *getattr(points, "nested_row_splits", ()))


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD, name: str | None = None
) -> Any:
    """Each encoded string cut into its characters."""
    with name_scope(name, "UnicodeSplit", [input]):
        points = unicode_decode(input, input_encoding, errors, replacement_char)
        return _as_characters(points, input_encoding, errors, replacement_char)


def unicode_split_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD, name: str | None = None
) -> tuple[Any, Any]:
    """Each encoded string cut into its characters, and the byte at which each starts."""
    with name_scope(name, "UnicodeSplitWithOffsets", [input]):
        points, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
        return _as_characters(points, input_encoding, errors, replacement_char), starts


def _innermost_rows(x: Any) -> tuple[Any, Tensor, Tensor]:
    """The outer splits, if `x` is ragged, and the splits and values of the rows along its last axis."""
    if not _known_rank(x):
        raise ValueError("The input must have at least one axis.")
    if isinstance(x, RaggedTensor):
        x = with_ragged_rank(x, x.shape.ndims - 1, x.row_splits.dtype)
        return x.nested_row_splits[:-1], x.nested_row_splits[-1], x.flat_values
    sizes = shape_of(x, dtypes.int64)
    return (), ragged.up_to(raw.Prod(sizes[:-1], [0]) + 1) * sizes[-1], raw.Reshape(x, [-1])


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD, name: str | None = None
) -> Any:
    """Each row of code points as one encoded string."""
    with name_scope(name, "UnicodeEncode", [input]):
        points = as_ragged_or_dense(input, dtypes.int32)
        outer, splits, values = _innermost_rows(points)
        texts = raw.UnicodeEncode(
            values, splits, output_encoding=output_encoding, errors=errors, replacement_char=replacement_char
        )
        if isinstance(points, RaggedTensor):
            return from_splits(texts, *outer)
        return shaped(raw.Reshape(texts, shape_of(points)[:-1]), points.dims[:-1])


def ngrams(
    data: Any,
    ngram_width: int | Sequence[int],
    separator: str = " ",
    pad_values: str | bytes | Sequence[str | bytes] | None = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Each run of `ngram_width` neighbouring tokens along the last axis, joined. A dense input gives a dense result."""
    left, right = pad_values if isinstance(pad_values, (list, tuple)) else [pad_values or ""] * 2
    if not isinstance(left, (str, bytes)) or not isinstance(right, (str, bytes)):
        raise TypeError("`pad_values` takes one string, several in a tuple, or None.")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError("padding_width must be greater than 0, and needs pad_values.")
    with name_scope(name, "StringNGrams", [data]):
        tokens = as_ragged_or_dense(data, dtypes.string)
        outer, splits, values = _innermost_rows(tokens)
        grams, splits = raw.StringNGrams(
            values,
            splits,
            separator=separator,
            ngram_widths=[ngram_width] if isinstance(ngram_width, numbers.Integral) else ngram_width,
            left_pad=left,
            right_pad=right,
            pad_width=0 if pad_values is None else padding_width or -1,
            preserve_short_sequences=preserve_short_sequences,
        )
        if isinstance(tokens, RaggedTensor):
            return from_splits(grams, *outer, splits)
        sizes = raw.ConcatV2([shape_of(tokens, dtypes.int64)[:-1], [ragged.longest(ragged.row_lengths(splits))]], 0)
        return shaped(raw.Reshape(grams, sizes), (*tokens.dims[:-1], None))

"""`tf.strings`, and the functions that decode bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.array import arrays
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import convert, raw
from eddyflow.ops.sizes import shaped


def as_string(
    input: TensorInput,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Each number or bool as text."""
    return raw.AsString(
        input, precision=precision, scientific=scientific, shortest=shortest, width=width, fill=fill, name=name
    )


def string_join(inputs: TensorInput, separator: str = "", name: str | None = None) -> Tensor:
    """The tensors of `inputs` joined string by string, with `separator` between them."""
    return raw.StringJoin(inputs, separator=separator, name=name)


def string_strip(input: TensorInput, name: str | None = None) -> Tensor:
    """Each string without white space at its ends."""
    return raw.StringStrip(input, name=name)


def lower(input: TensorInput, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in lower case."""
    return raw.StringLower(input, encoding=encoding, name=name)


def upper(input: TensorInput, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in upper case."""
    return raw.StringUpper(input, encoding=encoding, name=name)


def regex_full_match(input: TensorInput, pattern: TensorInput, name: str | None = None) -> Tensor:
    """Whether the RE2 expression `pattern` matches the whole of each string."""
    return raw.RegexFullMatch(input, pattern, name=name)


def regex_replace(
    input: TensorInput, pattern: TensorInput, rewrite: TensorInput, replace_global: bool = True, name: str | None = None
) -> Tensor:
    """Each string with the matches of the RE2 expression `pattern`, or only the first, replaced by `rewrite`."""
    return raw.RegexReplace(input, pattern, rewrite, replace_global=replace_global, name=name)


def string_to_hash_bucket_fast(input: TensorInput, num_buckets: int | None = None, name: str | None = None) -> Tensor:
    """Each string's bucket in `range(num_buckets)`, by FarmHash's fingerprint."""
    return raw.StringToHashBucketFast(input, num_buckets=num_buckets, name=name)


def string_to_hash_bucket_strong(
    input: TensorInput, num_buckets: int | None = None, key: Sequence[int] | None = None, name: str | None = None
) -> Tensor:
    """Each string's bucket in `range(num_buckets)`, by SipHash with the two numbers of `key`."""
    return raw.StringToHashBucketStrong(input, num_buckets=num_buckets, key=key, name=name)


def encode_base64(input: TensorInput, pad: bool = False, name: str | None = None) -> Tensor:
    """Each string in URL-safe base64, padded with `=` only if `pad`."""
    return raw.EncodeBase64(input, pad=pad, name=name)


def decode_base64(input: TensorInput, name: str | None = None) -> Tensor:
    """The bytes that each URL-safe base64 string stands for."""
    return raw.DecodeBase64(input, name=name)


def unicode_transcode(
    input: TensorInput,
    input_encoding: str | None = None,
    output_encoding: str | None = None,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each string converted from `input_encoding` to `output_encoding`."""
    return raw.UnicodeTranscode(
        input,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        name=name,
    )


def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """The length of each string, in bytes or in UTF-8 characters."""
    return raw.StringLength(input, unit=unit, name=name)


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """The part of each string that starts at `pos` and is at most `len` long."""
    return raw.Substr(input, pos, len, unit=unit, name=name)


def string_to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None, input: Any = None
) -> Tensor:
    """Parse each string as a number of `out_type`."""
    return raw.StringToNumber(either("input", input, "string_tensor", string_tensor), out_type=out_type, name=name)


def string_to_hash_bucket(
    string_tensor: Any = None, num_buckets: int | None = None, name: str | None = None, input: Any = None
) -> Tensor:
    """Each string's bucket in `range(num_buckets)`, by TensorFlow's oldest string hash."""
    return raw.StringToHashBucket(
        either("input", input, "string_tensor", string_tensor), num_buckets=num_buckets, name=name
    )


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    """The strings along `axis` joined into one, with `separator` between them."""
    inputs, axis = convert(inputs), either("axis", axis, "reduction_indices", reduction_indices)
    axes = raw.Range(arrays.rank(inputs) - 1, -1, -1) if axis is None else axis
    return raw.ReduceJoin(
        inputs, axes, keep_dims=either("keepdims", keepdims, "keep_dims", keep_dims), separator=separator, name=name
    )


def _check_result_type(result_type: str) -> None:
    if result_type == "RaggedTensor":
        raise NotImplementedError("Ragged tensors are not supported. Use result_type='SparseTensor'.")
    if result_type != "SparseTensor":
        raise ValueError("result_type must be 'RaggedTensor' or 'SparseTensor'.")


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> SparseTensor:
    """The pieces of each string between delimiter characters, as a SparseTensor with a row for each string."""
    _check_result_type(result_type)
    sep = either("sep", sep, "delimiter", delimiter)
    return SparseTensor(*raw.StringSplit(source, " " if sep is None else sep, skip_empty=skip_empty, name=name))


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> SparseTensor:
    """The pieces of each string between occurrences of `sep`, or between runs of white space."""
    _check_result_type(result_type)
    return SparseTensor(
        *raw.StringSplitV2(
            either("input", input, "source", source), "" if sep is None else sep, maxsplit=maxsplit, name=name
        )
    )


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
) -> Tensor:
    """The bytes of each string read as numbers of `out_type`, along a new last axis."""
    if out_type is None:
        raise ValueError("decode_raw() missing 1 positional argument: 'out_type'")
    return raw.DecodeRaw(
        either("input_bytes", input_bytes, "bytes", bytes), out_type=out_type, little_endian=little_endian, name=name
    )


def _one_string(input: Any, function: str) -> Tensor:
    text = convert(input, dtypes.string)
    if text.rank != 0:
        raise NotImplementedError(f"tf.strings.{function} takes one string here, as ragged tensors are not supported.")
    return text


def bytes_split(input: Any, name: str | None = None) -> Tensor:
    """Each string cut into its single bytes."""
    return string_split([_one_string(input, "bytes_split")], "", name=name).values


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """The code points of each encoded string."""
    return raw.UnicodeDecode(
        _one_string(input, "unicode_decode"),
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        name=name,
    )[1]


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD, name: str | None = None
) -> Tensor:
    """Each encoded string cut into its characters."""
    points = unicode_decode(_one_string(input, "unicode_split"), input_encoding, errors, replacement_char)
    return unicode_encode(points[:, None], input_encoding, errors, replacement_char, name)


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD, name: str | None = None
) -> Tensor:
    """Each row of code points as one encoded string."""
    with name_scope(name, "UnicodeEncode", [input]):
        points = convert(input, dtypes.int32)
        if not points.rank:
            raise ValueError("The rank of the input must be known, and at least 1.")
        shape = arrays.shape(points)
        splits = raw.Range(0, raw.Prod(shape[:-1], [0]) + 1, 1) * shape[-1]
        texts = raw.UnicodeEncode(
            raw.Reshape(points, [-1]),
            splits,
            output_encoding=output_encoding,
            errors=errors,
            replacement_char=replacement_char,
        )
        return shaped(raw.Reshape(texts, shape[:-1]), points.dims[:-1])

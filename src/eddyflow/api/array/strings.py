"""`tf.strings`, and the functions that decode bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.array import arrays
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Tensor, dtypes
from eddyflow.ops import convert, raw
from eddyflow.ops.overrides import overridable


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


@overridable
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


@overridable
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


def unsorted_segment_join(
    inputs: TensorInput,
    segment_ids: TensorInput,
    num_segments: TensorInput,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """The strings that share each id, joined in their order."""
    return raw.UnsortedSegmentJoin(inputs, segment_ids, num_segments, separator=separator, name=name)


def fingerprint(data: TensorInput, method: TensorInput = "farmhash64", name: str | None = None) -> Tensor:
    """A hash of eight bytes for each row of `data`."""
    return raw.Fingerprint(data, method, name=name)

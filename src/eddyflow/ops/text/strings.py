"""Ops on tensors of byte strings."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes, static_value
from eddyflow.ops.sizes import reduced_dims, static_int, unknown_sizes
from eddyflow.ops.sparse.coordinates import SparseResult, from_rows
from eddyflow.ops.text import hashing

_CHARACTER = re.compile(rb"[\x00-\xff][\x80-\xbf]*")  # One UTF-8 character.


def _each(function: Callable[..., Any], *arrays: Value) -> Value:
    """`function` of each element, as an object array."""
    spread = np.broadcast_arrays(*arrays)
    results = np.empty(spread[0].size, object)
    results[:] = list(map(function, *(array.ravel().tolist() for array in spread)))
    return results.reshape(spread[0].shape)


def _text(op: Operation, name: str) -> bytes:
    return op.attrs[name].encode(errors="surrogateescape")


class PerElement(Op):
    """Applies `function(op, element, *other inputs' elements)`."""

    elementwise = True
    differentiable = False

    def __init__(self, type: str, signature: str, attrs: str, function: Callable[..., Any]) -> None:
        self.type, self.signature, self.attrs, self.function = type, signature, attrs, function

    def shape(self, op: Operation) -> Dims:
        if op.attrs.get("num_buckets", 1) < 1 or op.attrs.get("unit", "BYTE") not in ("BYTE", "UTF8_CHAR"):
            raise ValueError("num_buckets must be positive" if "num_buckets" in op.attrs else "Unknown unit")
        return reduce(shapes.broadcast, [tensor.dims for tensor in op.inputs])

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return _each(lambda *items: self.function(op, *items), *inputs)


def per_element(type: str, signature: str, attrs: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        register(PerElement(type, signature, attrs, function))
        return function

    return decorate


TEXT_TO_TEXT = "input: string -> output: string"


@per_element("StringStrip", TEXT_TO_TEXT)
def _strip(op: Operation, text: bytes) -> bytes:
    return text.strip()


@per_element("StringLower", TEXT_TO_TEXT, "encoding: string = ''")
@per_element("StringUpper", TEXT_TO_TEXT, "encoding: string = ''")
def _recase(op: Operation, text: bytes) -> bytes:
    if op.attrs["encoding"] not in ("", "utf-8"):
        raise ValueError(f"encoding must be '' (ASCII) or 'utf-8', not {op.attrs['encoding']}")
    letters: Any = text.decode(errors="replace") if op.attrs["encoding"] else text
    changed = letters.lower() if op.type == "StringLower" else letters.upper()
    return changed.encode() if op.attrs["encoding"] else changed


def _units(op: Operation, text: bytes) -> Any:
    return text if op.attrs["unit"] == "BYTE" else _CHARACTER.findall(text)


@per_element("StringLength", "input: string -> output: int32", "unit: string = 'BYTE'")
def _length(op: Operation, text: bytes) -> int:
    return len(_units(op, text))


def _substring(op: Operation, text: bytes, start: int, length: int) -> bytes:
    units = _units(op, text)
    if abs(start) > len(units):
        raise ValueError(f"pos {start} out of range for string {text!r}")
    part = units[start:][: length if length >= 0 else None]
    return part if isinstance(part, bytes) else b"".join(part)


class Substr(PerElement):
    """`pos` and `len` go in pairs, so they have one shape unless one of them is a scalar."""

    def shape(self, op: Operation) -> Dims:
        _require_pairs(op.inputs[1].dims, op.inputs[2].dims)
        return super().shape(op)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        _require_pairs(inputs[1].shape, inputs[2].shape)
        return super().kernel(op, *inputs)


def _require_pairs(starts: Dims, lengths: Dims) -> None:
    if () not in (starts, lengths) and not shapes.compatible(starts, lengths):
        raise ValueError(
            f"pos and len should have the same shape, got {shapes.show(starts)} and {shapes.show(lengths)}"
        )


register(
    Substr("Substr", "input: string, pos: T, len: T -> output: string", "T: index; unit: string = 'BYTE'", _substring)
)


@per_element("StringToHashBucket", "string_tensor: string -> output: int64", "num_buckets: int")
def _old_bucket(op: Operation, text: bytes) -> int:
    return hashing.murmur(text) % op.attrs["num_buckets"]


@per_element("StringToHashBucketFast", "input: string -> output: int64", "num_buckets: int")
def _fast_bucket(op: Operation, text: bytes) -> int:
    return hashing.fingerprint(text) % op.attrs["num_buckets"]


@per_element("StringToHashBucketStrong", "input: string -> output: int64", "num_buckets: int; key: list(int)")
def _strong_bucket(op: Operation, text: bytes) -> int:
    if len(op.attrs["key"]) != 2:
        raise ValueError("The key must be two integers")
    return hashing.keyed_hash(text, op.attrs["key"]) % op.attrs["num_buckets"]


@per_element("EncodeBase64", TEXT_TO_TEXT, "pad: bool = False")
def _to_base64(op: Operation, text: bytes) -> bytes:
    return base64.urlsafe_b64encode(text).rstrip(b"" if op.attrs["pad"] else b"=")


@per_element("DecodeBase64", TEXT_TO_TEXT)
def _from_base64(op: Operation, text: bytes) -> bytes:
    if not re.fullmatch(rb"[\w-]*={0,2}", text):
        raise ValueError("Invalid character found in base64. The web-safe alphabet has - and _ in place of + and /.")
    return base64.urlsafe_b64decode(text + b"==")


@per_element("StringToNumber", "string_tensor: string -> output: out_type", "out_type: real = float32")
def _to_number(op: Operation, text: bytes) -> Any:
    dtype = op.attrs["out_type"]
    try:
        if dtype.is_integer and re.fullmatch(rb"\s*-?\d+\s*", text) and dtype.min <= int(text) <= dtype.max:
            return int(text)
        if dtype.is_floating and b"_" not in text:
            return float.fromhex(text.decode()) if b"x" in text.lower() else float(text)
    except ValueError:
        pass
    raise ValueError(f"StringToNumberOp could not correctly convert string: {text.decode(errors='replace')}")


@per_element(
    "AsString",
    "input: T -> output: string",
    "precision: int = -1; scientific: bool = False; shortest: bool = False; width: int = -1; fill: string = ''",
)
def _as_string(op: Operation, number: Any) -> bytes:
    attrs, kind = op.attrs, op.attrs["T"].kind
    if kind not in "fc" and (attrs["scientific"] or attrs["shortest"] or attrs["precision"] >= 0 or kind == "S"):
        raise ValueError(f"This format is not supported for {attrs['T'].name}")
    if attrs["fill"] not in ("", *" +-0#") or (attrs["scientific"] and attrs["shortest"]):
        raise ValueError("fill must be one of ' +-0#', and scientific and shortest exclude each other")
    if kind == "b":
        return b"true" if number else b"false"
    style = "d" if kind in "iu" else "g" if attrs["shortest"] else "e" if attrs["scientific"] else "f"
    form = "%" + f"{attrs['fill']}{attrs['width']}" * (attrs["width"] >= 0)
    form += f".{attrs['precision']}" * (attrs["precision"] >= 0) + style
    return (f"({form},{form})" % (number.real, number.imag) if kind == "c" else form % number).encode()


@lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"Invalid pattern: {pattern!r}, error: {error}") from None


@per_element("RegexFullMatch", "input: string, pattern: string -> output: bool")
@per_element("StaticRegexFullMatch", "input: string -> output: bool", "pattern: string")
def _matches(op: Operation, text: bytes, *given: bytes) -> bool:
    return _compiled(given[0] if given else _text(op, "pattern")).fullmatch(text) is not None


@per_element(
    "RegexReplace", "input: string, pattern: string, rewrite: string -> output: string", "replace_global: bool = True"
)
@per_element("StaticRegexReplace", TEXT_TO_TEXT, "pattern: string; rewrite: string; replace_global: bool = True")
def _replace(op: Operation, text: bytes, *given: bytes) -> bytes:
    pattern, rewrite = given or (_text(op, "pattern"), _text(op, "rewrite"))
    pieces, end = [], None
    for match in _compiled(pattern).finditer(text):
        # RE2 takes no empty match right after another match, or inside a character.
        if match.end() == end or (not match.group() and b"\x80" <= text[match.end() : match.end() + 1] < b"\xc0"):
            continue
        pieces += [text[end or 0 : match.start()], _rewritten(rewrite, match)]
        end = match.end()
        if not op.attrs["replace_global"]:
            break
    return b"".join(pieces) + text[end or 0 :]


def _rewritten(rewrite: bytes, match: Any) -> bytes:
    return re.sub(
        rb"\\([\d\\])", lambda escape: b"\\" if escape[1] == b"\\" else match.group(int(escape[1])) or b"", rewrite
    )


@register
class StringJoin(Op):
    signature = "inputs: N*string -> output: string"
    attrs = "separator: string = ''"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return reduce(shapes.merge, [tensor.dims for tensor in op.inputs if tensor.dims != ()] or [()])

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        reduce(shapes.merge, [value.shape for value in inputs if value.ndim], None)
        separator = _text(op, "separator")
        return _each(lambda *parts: separator.join(parts), *inputs)


@register
class ReduceJoin(Op):
    signature = "inputs: string, reduction_indices: int32 -> output: string"
    attrs = "keep_dims: bool = False; separator: string = ''"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        dims, axes = op.inputs[0].dims, static_value(op.inputs[1])
        if dims is None or axes is None:
            return unknown_sizes(dims) if op.attrs["keep_dims"] else None
        return reduced_dims(dims, axes, op.attrs["keep_dims"])

    def kernel(self, op: Operation, value: Value, axes: Value) -> Value:
        dims = reduced_dims(value.shape, axes, op.attrs["keep_dims"])
        order = axes.ravel().tolist()[::-1]  # The first axis named is joined first.
        rows = np.moveaxis(value, order, range(-len(order), 0))
        count, separator = int(np.prod(dims)), _text(op, "separator")
        return np.array(
            [separator.join(row) for row in rows.reshape(count, value.size // max(count, 1))], object
        ).reshape(dims)


@register
class StringSplit(SparseResult):
    """Splits at any one of the delimiter's bytes, or into bytes if it has none."""

    signature = "input: string, delimiter: string -> indices: int64, values: string, shape: int64"
    attrs = "skip_empty: bool = True"
    differentiable = False

    def rank(self, op: Operation) -> int:
        shapes.with_rank(op.inputs[0].dims, 1)
        shapes.with_rank(op.inputs[1].dims, 0)
        return 2

    def tokens(self, op: Operation, text: bytes, delimiter: bytes) -> list[bytes]:
        if not delimiter or not text:
            return [text[position : position + 1] for position in range(len(text))]
        parts = text.translate(bytes.maketrans(delimiter, delimiter[:1] * len(delimiter))).split(delimiter[:1])
        return list(filter(None, parts)) if op.attrs["skip_empty"] else parts

    def kernel(self, op: Operation, texts: Value, delimiter: Value) -> Value:
        shapes.with_rank(texts.shape, 1)
        shapes.with_rank(delimiter.shape, 0)
        rows: Any = {(row,): self.tokens(op, text, delimiter.item()) for row, text in enumerate(texts)}
        return from_rows(rows, texts.shape, texts.dtype)


@register
class StringSplitV2(StringSplit):
    signature = "input: string, sep: string -> indices: int64, values: string, shape: int64"
    attrs = "maxsplit: int = -1"

    def tokens(self, op: Operation, text: bytes, delimiter: bytes) -> list[bytes]:
        return text.split(delimiter or None, op.attrs["maxsplit"])


@register
class DecodeRaw(Op):
    signature = "bytes: string -> output: out_type"
    attrs = "little_endian: bool = True"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        dims, length = op.inputs[0].dims, static_int(op.inputs[1]) if len(op.inputs) > 1 else None
        return None if dims is None else (*dims, length and length // op.attrs["out_type"].size)

    def kernel(self, op: Operation, texts: Value, *fixed: Value) -> Value:
        rows, dtype = texts.ravel().tolist(), op.attrs["out_type"].numpy
        length = fixed[0].item() if fixed else len(rows[0]) if rows else 0
        if fixed:
            rows = [row[:length].ljust(length, b"\0") for row in rows]
        if length % dtype.itemsize or any(len(row) != length for row in rows):
            raise ValueError(
                f"The strings must all have one length that is a multiple of {dtype.itemsize}, "
                f"but have the lengths {sorted(set(map(len, rows)))}"
            )
        numbers = np.frombuffer(b"".join(rows), dtype.newbyteorder("<" if op.attrs["little_endian"] else ">"))
        return numbers.reshape(*texts.shape, length // dtype.itemsize)


@register
class DecodePaddedRaw(DecodeRaw):
    signature = "input_bytes: string, fixed_length: int32 -> output: out_type"


@register
class UnsortedSegmentJoin(Op):
    signature = "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string"
    attrs = "separator: string = ''; Tindices: index; Tnumsegments: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        dims, ids = op.inputs[0].dims, op.inputs[1].dims
        if dims is None or ids is None:
            return None
        shapes.merge(dims[: len(ids)], ids)
        return (static_int(op.inputs[2]), *dims[len(ids) :])

    def kernel(self, op: Operation, texts: Value, ids: Value, count: Value) -> Value:
        shapes.merge(texts.shape[: ids.ndim], ids.shape)
        if ((ids < 0) | (ids >= count)).any():
            raise ValueError(f"The segment ids must lie in [0, {count})")
        inner = texts.shape[ids.ndim :]
        segments: list[list[list[bytes]]] = [[] for _ in range(count.item())]
        for segment, row in zip(ids.flat, texts.reshape(ids.size, math.prod(inner)).tolist()):
            segments[segment].append(row)
        result, separator = np.full((len(segments), math.prod(inner)), b"", object), _text(op, "separator")
        for joined, rows in zip(result, segments):
            joined[:] = [separator.join(column) for column in zip(*rows)] or b""
        return result.reshape(len(segments), *inner)


@register
class StringNGrams(Op):
    """For each row of tokens and each width, every run of that many neighbours, joined."""

    signature = "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits"
    attrs = (
        "separator: string; ngram_widths: list(int); left_pad: string; right_pad: string; pad_width: int;"
        "preserve_short_sequences: bool; Tsplits: index = int64"
    )
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        if min(op.attrs["ngram_widths"], default=1) < 1:
            raise ValueError(f"ngram_widths must be positive, not {op.attrs['ngram_widths']}")
        shapes.with_rank(op.inputs[0].dims, 1)
        return (None,), shapes.with_rank(op.inputs[1].dims, 1)

    def _grams(self, op: Operation, tokens: list[bytes], width: int) -> list[bytes]:
        margin = width - 1 if op.attrs["pad_width"] < 0 else min(op.attrs["pad_width"], width - 1)
        tokens = [_text(op, "left_pad")] * margin + tokens + [_text(op, "right_pad")] * margin
        return [_text(op, "separator").join(tokens[start : start + width]) for start in range(len(tokens) - width + 1)]

    def kernel(self, op: Operation, data: Value, splits: Value) -> Value:
        if splits.size and (splits[0] != 0 or splits[-1] > len(data) or (np.diff(splits) < 0).any()):
            raise ValueError(f"data_splits must rise from 0 to at most {len(data)}, but is {splits}")
        if not data.size:
            return data, np.zeros_like(splits)
        rows = []
        for start, end in zip(splits, splits[1:]):
            tokens = data[start:end].tolist()
            row = [gram for width in op.attrs["ngram_widths"] for gram in self._grams(op, tokens, width)]
            if tokens and not row and op.attrs["preserve_short_sequences"]:
                row = self._grams(op, tokens, len(tokens) + 2 * max(op.attrs["pad_width"], 0))
            rows.append(row)
        return np.array([gram for row in rows for gram in row], object), np.cumsum([0, *map(len, rows)])


@register
class Fingerprint(Op):
    """Eight bytes for each row."""

    signature = "data: T, method: string -> fingerprint: uint8"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        if op.inputs[0].dims == ():
            raise ValueError("data must have at least one axis")
        return (op.inputs[0].dims and op.inputs[0].dims[0], 8)

    def kernel(self, op: Operation, data: Value, method: Value) -> Value:
        if method.item() != b"farmhash64":
            raise ValueError(f"The only method is 'farmhash64', not {method.item()!r}")
        rows = data.reshape(len(data), math.prod(data.shape[1:]))
        if data.dtype == object:
            rows = _each(hashing.fingerprint, rows).astype("<u8")
        if data.dtype != object or rows.shape[1] != 1:
            rows = np.array([hashing.fingerprint(row.tobytes()) for row in rows], "<u8")
        return rows.reshape(-1, 1).view(np.uint8)

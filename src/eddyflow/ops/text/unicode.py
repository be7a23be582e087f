"""Between encoded text and Unicode code points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes
from eddyflow.ops.text.strings import TEXT_TO_TEXT, per_element

_ERRORS = "errors: string = 'replace'; replacement_char: int = 65533"
_DECODING = f"input_encoding: string; {_ERRORS}; replace_control_characters: bool = False"


def _replacement(op: Operation) -> str:
    if op.attrs["errors"] not in ("strict", "replace", "ignore"):
        raise ValueError(f"errors must be 'strict', 'replace' or 'ignore', not '{op.attrs['errors']}'")
    return "" if op.attrs["errors"] == "ignore" else chr(op.attrs["replacement_char"])


def _encoding(op: Operation, text: bytes) -> tuple[str, int]:
    """The codec, and the bytes of the mark that chose it. Text without a byte order mark is big-endian."""
    name = op.attrs["input_encoding"]
    if name.upper().replace("-", "") not in ("UTF16", "UTF32"):
        return name, 0
    big, little = f"UTF-{name[-2:]}-BE", f"UTF-{name[-2:]}-LE"
    for encoding in big, little:
        if text.startswith(mark := "\ufeff".encode(encoding)):
            return encoding, len(mark)
    return big, 0


def _stretches(op: Operation, text: bytes) -> Iterator[tuple[int, str]]:
    """The runs of valid characters and the replacements between them, each with the byte at which it starts."""
    (encoding, start), replacement = _encoding(op, text), _replacement(op)
    while True:
        try:
            yield start, text[start:].decode(encoding)
            return
        except UnicodeDecodeError as error:
            if op.attrs["errors"] == "strict":
                raise
            yield start, text[start : start + error.start].decode(encoding)
            yield start + error.start, replacement
            start += error.end
        except LookupError as error:
            raise ValueError(str(error)) from None


def _without_controls(op: Operation, characters: str) -> str:
    if not op.attrs["replace_control_characters"]:
        return characters
    return characters.translate(dict.fromkeys(range(32), _replacement(op)))


def _characters(op: Operation, text: bytes) -> str:
    return _without_controls(op, "".join(characters for _, characters in _stretches(op, text)))


@per_element("UnicodeTranscode", TEXT_TO_TEXT, f"input_encoding: string; output_encoding: string; {_DECODING}")
def _transcode(op: Operation, text: bytes) -> bytes:
    return _characters(op, text).encode(op.attrs["output_encoding"])


@register
class UnicodeDecode(Op):
    signature = "input: string -> row_splits: Tsplits, char_values: int32"
    attrs = f"{_DECODING}; Tsplits: index = int64"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(None,)] * len(op.outputs)

    def kernel(self, op: Operation, texts: Value) -> Value:
        rows = [_characters(op, text) for text in texts.flat]
        return np.cumsum([0, *map(len, rows)]), list(map(ord, "".join(rows)))


@register
class UnicodeDecodeWithOffsets(UnicodeDecode):
    signature = "input: string -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64"

    def _starts(self, op: Operation, text: bytes) -> Iterator[int]:
        encoding, _ = _encoding(op, text)
        for start, characters in _stretches(op, text):
            for character in characters:
                if _without_controls(op, character):
                    yield start
                start += len(character.encode(encoding, "replace"))

    def kernel(self, op: Operation, texts: Value) -> Value:
        return *super().kernel(op, texts), [start for text in texts.flat for start in self._starts(op, text)]


@register
class UnicodeEncode(Op):
    signature = "input_values: int32, input_splits: Tsplits -> output: string"
    attrs = f"output_encoding: string; {_ERRORS}; Tsplits: index = int64"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        (count,) = shapes.with_rank(op.inputs[1].dims, 1)
        return (count and count - 1,)

    def _character(self, op: Operation, point: int) -> str:
        if 0 <= point <= 0x10FFFF and not 0xD800 <= point < 0xE000:
            return chr(point)
        if op.attrs["errors"] == "strict":
            raise ValueError(f"{point} is not a Unicode code point")
        return _replacement(op)

    def kernel(self, op: Operation, points: Value, splits: Value) -> Value:
        characters = [self._character(op, point) for point in points.tolist()]
        return [
            "".join(characters[start:end]).encode(op.attrs["output_encoding"]) for start, end in zip(splits, splits[1:])
        ]

"""Tensors as text, in TensorFlow's two layouts, and the ops that print them."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from eddyflow.graph import Context, Dims, Op, Operation, Value, register
from eddyflow.ops.core.basic import SameValue
from eddyflow.ops.paths import local_path

_DIGITS = {2: 6, 4: 9, 8: 17}  # By a float's size in bytes: enough to read it back, where six are not.
_ESCAPES = {ord('"'): '\\"', ord("'"): "\\'", ord("\\"): "\\\\", 10: "\\n", 13: "\\r", 9: "\\t"}


def _element(value: Value, quoted: bool) -> str:
    item = value.item()
    if isinstance(item, bytes):
        text = item.decode(errors="backslashreplace")
        return f'"{text.translate(_ESCAPES)}"' if quoted else text
    if isinstance(item, complex):
        return f"({item.real:g},{item.imag:g})"
    if isinstance(item, float):
        short = f"{item:.{15 if value.itemsize == 8 else 6}g}"
        return short if value.dtype.type(short) == value else f"{item:.{_DIGITS[value.itemsize]}g}"
    return str(int(item)) if isinstance(item, int) else repr(item)


def first_elements(value: Value, limit: int) -> str:
    """At most `limit` elements (all, if it is negative) on one line, as Assert and Print show them."""
    if value.size == 0:
        return ""
    left = value.size if limit < 0 or value.ndim == 0 else limit
    cut = "..." if left < value.size else ""

    def show(part: Value, is_inner: bool) -> str:
        nonlocal left
        if part.ndim > 1:
            return "".join(f"[{show(row, True)}]" for row in part if left)
        count = min(left, part.size)
        left -= count
        text = " ".join(_element(part.reshape(-1)[position, ...], False) for position in range(count))
        return text + "..." * (is_inner and count < part.size)

    return show(value, False) + cut


def edge_elements(value: Value, edge: int, depth: int = 1) -> str:
    """The first and last `edge` entries along each axis (all, if it is negative), one row to a line."""
    if value.ndim == 0:
        return _element(value, True)
    count = len(value)
    shown: Any = range(count) if edge < 0 or count <= 2 * edge else [*range(edge), None, *range(count - edge, count)]
    separator = " " if value.ndim == 1 else "\n" * (value.ndim - 1) + " " * depth
    parts = ("..." if row is None else edge_elements(value[row, ...], edge, depth + 1) for row in shown)
    return f"[{separator.join(parts)}]"


@register
class Print(SameValue):
    signature = "input: T, data: U -> output: T"
    attrs = "U: list(type); message: string = ''; first_n: int = -1; summarize: int = 3"
    effect = True

    def run(self, context: Context, op: Operation, value: Value, *data: Value) -> Value:
        limit = op.attrs["first_n"]
        if limit < 0 or next(context.resource(op, itertools.count)) < limit:
            shown = "".join(f"[{first_elements(item, op.attrs['summarize'])}]" for item in data)
            print(op.attrs["message"] + shown, file=sys.stderr, flush=True)
        return value

    def gradient(self, op: Operation, grad: Any) -> Any:
        return [grad] + [None] * (len(op.inputs) - 1)


@register
class PrintV2(Op):
    signature = "input: string ->"
    attrs = r"output_stream: string = 'stderr'; end: string = '\n'"
    effect = True
    differentiable = False

    def kernel(self, op: Operation, text: Value) -> None:
        stream, line = op.attrs["output_stream"], text.item().decode(errors="backslashreplace") + op.attrs["end"]
        if stream.startswith("file://"):
            with open(local_path(stream), "a", encoding="utf-8") as file:
                file.write(line)
        else:
            print(line, end="", file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)


@register
class StringFormat(Op):
    signature = "inputs: T -> output: string"
    attrs = "T: list(type); template: string = '%s'; placeholder: string = '%s'; summarize: int = 3"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        places = op.attrs["template"].count(op.attrs["placeholder"])
        if places != len(op.inputs):
            raise ValueError(f"The template has {places} placeholders for {len(op.inputs)} tensors")
        return ()

    def kernel(self, op: Operation, *values: Value) -> Value:
        first, *rest = op.attrs["template"].split(op.attrs["placeholder"])
        text = first + "".join(edge_elements(value, op.attrs["summarize"]) + tail for value, tail in zip(values, rest))
        return text.encode(errors="surrogateescape")

"""Comma-separated records."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes


@dataclass
class CsvFormat:
    """A column's default gives its type. An empty default makes the column required."""

    defaults: Sequence[np.ndarray]
    delimiter: bytes = b","
    quotes: bool = True
    missing: bytes = b""
    columns: Sequence[int] = ()

    def __post_init__(self) -> None:
        if len(self.delimiter) != 1 or any(default.size > 1 for default in self.defaults):
            raise ValueError("field_delim must be one character, and each default at most one value")
        mark = re.escape(self.delimiter)
        self._field = re.compile(b'(?:"((?:[^"]|"")*+)"|([^"%b]*+))(%b|\\Z)' % (mark, mark))

    def split(self, record: bytes) -> list[bytes]:
        if not (self.quotes and b'"' in record):
            return record.split(self.delimiter)
        fields, position = [], 0
        while match := self._field.match(record, position):
            quoted, plain, separator = match.groups()
            fields.append(plain if quoted is None else quoted.replace(b'""', b'"'))
            if not separator:
                return fields
            position = match.end()
        raise ValueError(f"A field with quotes must start and end with one, and double those inside: {record[:80]!r}")

    def records(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The records in `lines`, which have their endings. LF, CR or CRLF ends a record, unless it is in quotes."""
        held, is_open = [], False
        for line in itertools.chain.from_iterable(each.splitlines(keepends=True) for each in lines):
            held.append(line)
            is_open ^= self.quotes and line.count(b'"') % 2 == 1
            if not is_open:
                yield b"".join(held).rstrip(b"\r\n")
                held = []
        if held:
            yield b"".join(held)

    def parse(self, record: bytes, number: int = 0) -> list[Any]:
        fields = self.split(record)
        if self.columns:
            fields = [fields[column] for column in self.columns if column < len(fields)]
        if len(fields) != len(self.defaults):
            raise ValueError(f"Expect {len(self.defaults)} fields but have {len(fields)} in record {number}")
        return [
            self._value(field, default, column, number)
            for column, (field, default) in enumerate(zip(fields, self.defaults))
        ]

    def _value(self, field: bytes, default: np.ndarray, column: int, number: int) -> Any:
        if not field or field == self.missing:
            if not default.size:
                raise ValueError(f"Field {column} is required but missing in record {number}")
            return default.item()
        if default.dtype == object:
            return field
        try:
            if b"_" not in field:  # Python would take it for a digit separator.
                return default.dtype.type(float(field) if default.dtype.kind == "f" else int(field))
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"Field {column} in record {number} is not a valid {default.dtype}: {field[:80]!r}")


@register
class DecodeCSV(Op):
    signature = "records: string, record_defaults: OUT_TYPE -> output: OUT_TYPE"
    attrs = """OUT_TYPE: list(type); field_delim: string = ','; use_quote_delim: bool = True; na_value: string = '';
        select_cols: list(int) = []"""
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        for default in op.inputs[1:]:
            if (default.rank or 0) > 1 or (shapes.element_count(default.dims) or 0) > 1:
                raise ValueError("Each default must be a scalar, or a vector of at most one value")
        return op.inputs[0].dims

    def kernel(self, op: Operation, records: Value, *defaults: Value) -> Any:
        attrs = op.attrs
        layout = CsvFormat(
            defaults,
            attrs["field_delim"].encode(),
            attrs["use_quote_delim"],
            attrs["na_value"].encode(),
            attrs["select_cols"],
        )
        rows = [layout.parse(record, number) for number, record in enumerate(records.flat)]
        return [
            np.array([row[column] for row in rows], default.dtype).reshape(records.shape)
            for column, default in enumerate(defaults)
        ]

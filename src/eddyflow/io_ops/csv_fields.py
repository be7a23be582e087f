"""Comma-separated records."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eddyflow.formats import records
from eddyflow.graph import Dims, Op, Operation, Value, register, shapes
from eddyflow.io_ops.csv_scanning import FIELD_KINDS, scan_records, scanning_layout
from eddyflow.io_ops.example_scanning import sliced_text

_FEWEST_TO_SCAN = 4  # Fewer records are parsed more quickly than the routine's arrays are made.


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
        field = b'(?:"(?:[^"]|"")*+"|[^"%b\\r\\n]*+)' % mark
        self._finished = re.compile(b"(?:%b%b)*+%b[\\r\\n]*" % (field, mark, field))
        self._unfinished = re.compile(b'(?:%b%b)*+"(?:[^"]|"")*+' % (field, mark))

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

    def records(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """The records in a file's contents, some at a time. LF, CR or CRLF ends a record, unless it is in quotes."""
        held: list[bytes] = []  # Lines, with their endings, of a record that has not ended.
        for text in records.whole_lines(chunks):
            if not held and not (self.quotes and b'"' in text):
                yield text.splitlines()
            else:
                yield self._joined(text.splitlines(keepends=True), held)
        while held:  # A quote that is never closed costs its own line alone.
            first, *rest = held
            held = []
            yield [first.rstrip(b"\r\n"), *self._joined(rest, held)]

    def _joined(self, lines: list[bytes], held: list[bytes]) -> list[bytes]:
        """The records that end within `lines`. `held` has the lines before them, and gets those left over."""
        found, pending = [], collections.deque(lines)
        while pending:
            line = pending.popleft()
            if held and b'"' not in line:
                held.append(line)
                continue
            text = b'"' + line if held else line
            if b'"' in text and self._unfinished.fullmatch(text):
                held.append(line)
            elif held and not self._finished.fullmatch(text):
                # The quote that began this record was a stray one, so the lines after it are records of their own.
                found.append(held[0].rstrip(b"\r\n"))
                pending.extendleft([line, *held[:0:-1]])
                held.clear()
            else:
                found.append(b"".join([*held, line]).rstrip(b"\r\n"))
                held.clear()
        return found

    def parse_batch(self, batch: Sequence[bytes], first_number: int = 0) -> list[np.ndarray]:
        """One vector for each column."""
        data = b"".join(batch)
        if (
            len(batch) < _FEWEST_TO_SCAN
            or not self._can_scan
            or not scan_records.is_hot(len(batch) * len(self.defaults))
        ):
            rows = [self.parse(record, number) for number, record in enumerate(batch, first_number)]
            return [np.array([row[at] for row in rows], like.dtype) for at, like in enumerate(self.defaults)]
        ends = np.array([0, *map(len, batch)], np.int64).cumsum()
        words = np.zeros((len(self.defaults), len(batch), 2), np.int64)
        reals, unusual = np.zeros(words.shape[:2]), np.zeros(len(batch), np.uint8)
        scan_records(len(data), data, ends, len(batch), *self._layout, words, reals, unusual)
        columns = []
        for like, its_words, its_reals in zip(self.defaults, words, reals):
            if like.dtype.kind != "O":
                columns.append((its_reals if like.dtype.kind == "f" else its_words[:, 0]).astype(like.dtype))
                continue
            columns.append(sliced_text(data, its_words.ravel()))
            if like.size and like.item():
                columns[-1][its_words[:, 0] == its_words[:, 1]] = like.item()
        for index in np.flatnonzero(unusual).tolist():
            for column, value in zip(columns, self.parse(batch[index], first_number + index)):
                column[index] = value
        return columns

    @property
    def _can_scan(self) -> bool:
        return bool(self.defaults) and all(default.dtype in FIELD_KINDS for default in self.defaults)

    @cached_property
    def _layout(self) -> tuple[Any, ...]:
        return scanning_layout(self.defaults, self.columns, self.delimiter, self.quotes, self.missing)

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
                raise ValueError("A column's default is a scalar, or a vector that holds one value or none.")
        return op.inputs[0].dims

    def kernel(self, op: Operation, lines: Value, *defaults: Value) -> Any:
        return [column.reshape(lines.shape) for column in self.kernel_over_rows(op, lines.ravel().tolist(), *defaults)]

    def kernel_over_rows(self, op: Operation, lines: list[bytes], *defaults: Value) -> list[np.ndarray]:
        attrs = op.attrs
        delimiter, missing = attrs["field_delim"].encode(), attrs["na_value"].encode()
        return CsvFormat(defaults, delimiter, attrs["use_quote_delim"], missing, attrs["select_cols"]).parse_batch(
            lines
        )

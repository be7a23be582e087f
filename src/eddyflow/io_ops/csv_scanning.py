"""Splitting and converting a whole batch of comma-separated records.

The routine takes what is common: fields with no doubled quote, and plain decimal numbers that convert exactly. It marks
any other record as unusual, and leaves its value or its error to `CsvFormat.parse`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.routines import Bytes, Doubles, Ints, Routine

_TEXT, _INT32, _INT64, _REAL = range(4)
FIELD_KINDS = {
    np.dtype(object): _TEXT,
    np.dtype(np.int32): _INT32,
    np.dtype(np.int64): _INT64,
    np.dtype(np.float32): _REAL,
    np.dtype(np.float64): _REAL,
}
_QUOTE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _LOWER_E = b'"-+.09e'
_NONE = -1
# A double holds these exactly, so that one product or quotient of them is correctly rounded.
_EXACT_INTEGER, _EXACT_POWER = 2**53, 22
_POWERS = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])
_MOST_BEFORE_A_DIGIT, _INT32_MAX = 10**17, 2**31 - 1


def _digits(data: Bytes, start: int, end: int) -> int:
    """The number that these digits spell, or _NONE."""
    if start == end:
        return _NONE
    value = 0
    for at in range(start, end):
        if not _ZERO <= data[at] <= _NINE or value > _MOST_BEFORE_A_DIGIT:
            return _NONE
        value = 10 * value + data[at] - _ZERO
    return value


def _store_real(data: Bytes, at: int, end: int, powers: Doubles, reals: Doubles, place: int) -> int:
    """Convert a decimal number with no sign. Gives whether that was possible."""
    mantissa = 0
    digits = 0
    point = _NONE
    while at < end and data[at] | 32 != _LOWER_E:
        if data[at] == _POINT and point == _NONE:
            point = digits
        elif _ZERO <= data[at] <= _NINE and mantissa < _EXACT_INTEGER:
            mantissa = 10 * mantissa + data[at] - _ZERO
            digits += 1
        else:
            return False
        at += 1
    exponent = 0
    if at < end:
        at += 1
        if at < end and (data[at] == _MINUS or data[at] == _PLUS):
            at += 1
        exponent = _digits(data, at, end)
        if exponent == _NONE:
            return False
        if data[at - 1] == _MINUS:
            exponent = -exponent
    if point != _NONE:
        exponent -= digits - point
    if not digits or mantissa > _EXACT_INTEGER or not -_EXACT_POWER <= exponent <= _EXACT_POWER:
        return False
    if exponent < 0:
        reals[place] = float(mantissa) / powers[-exponent]
    else:
        reals[place] = float(mantissa) * powers[exponent]
    return True


def _store_number(
    data: Bytes, start: int, end: int, kind: int, powers: Doubles, words: Ints, reals: Doubles, place: int
) -> int:
    at = start
    if data[start] == _MINUS:
        at += 1
    if kind == _REAL:
        if not _store_real(data, at, end, powers, reals, place):
            return False
        if at > start:
            reals[place] = -reals[place]
        return True
    value = _digits(data, at, end)
    if value == _NONE or (kind == _INT32 and value > _INT32_MAX):
        return False
    if at > start:
        value = -value
    words[2 * place] = value
    return True


def _is_missing(data: Bytes, start: int, end: int, missing: Bytes, missing_size: int) -> int:
    if start == end:
        return True
    if end - start != missing_size:
        return False
    for at in range(missing_size):
        if data[start + at] != missing[at]:
            return False
    return True


@Routine
def scan_records(
    data: Bytes,
    ends: Ints,
    count: int,
    delimiter: int,
    quote: int,
    missing: Bytes,
    missing_size: int,
    width: int,
    takes_more: int,
    columns: Ints,
    kinds: Ints,
    required: Bytes,
    word_defaults: Ints,
    real_defaults: Doubles,
    powers: Doubles,
    words: Ints,
    reals: Doubles,
    unusual: Bytes,
) -> int:
    """Fill `words[column, record]` with an integer or a text's start and end, or else `reals[column, record]`."""
    for record in range(count):
        unusual[record] = True
        at = ends[record]
        last = ends[record + 1]
        field = 0
        while at <= last:
            start = at
            if at < last and data[at] == quote:
                start += 1
                at += 1
                while at < last and data[at] != quote:
                    at += 1
                if at == last:
                    break
                end = at
                at += 1
            else:
                while at < last and data[at] != delimiter and data[at] != quote:
                    at += 1
                end = at
            if at < last and data[at] != delimiter:
                break
            if field < width and columns[field] != _NONE:
                column = columns[field]
                place = column * count + record
                if _is_missing(data, start, end, missing, missing_size):
                    if required[column]:
                        break
                    words[2 * place] = word_defaults[column]
                    reals[place] = real_defaults[column]
                elif kinds[column] == _TEXT:
                    words[2 * place] = start
                    words[2 * place + 1] = end
                elif not _store_number(data, start, end, kinds[column], powers, words, reals, place):
                    break
            field += 1
            at += 1
        if at > last and (field == width or (takes_more and field > width)):
            unusual[record] = False
    return 0


def scanning_layout(
    defaults: Sequence[np.ndarray], selected: Sequence[int], delimiter: bytes, quotes: bool, missing: bytes
) -> tuple[Any, ...]:
    """The arguments of `scan_records` from `delimiter` to `powers`."""
    fields = list(selected) or list(range(len(defaults)))
    columns = np.full(max(fields) + 1, _NONE, np.int64)
    columns[fields] = range(len(defaults))

    def defaults_of(kind: str, dtype: type) -> np.ndarray:
        return np.array([each.item() if each.size and each.dtype.kind == kind else 0 for each in defaults], dtype)

    return (
        delimiter[0],
        _QUOTE if quotes else _NONE,
        missing,
        len(missing),
        len(columns),
        len(selected) > 0,
        columns,
        np.array([FIELD_KINDS[default.dtype] for default in defaults], np.int64),
        bytes(not default.size for default in defaults),
        defaults_of("i", np.int64),
        defaults_of("f", np.float64),
        _POWERS,
    )

"""Names that hold an `eddyflow.index`.

An index formats as a token such as `.index7of4.`: the graph's index number 7, with 4 values. A bank's name has
`.each0of4.` in its place, numbered by the bank's axis, so that it is the same whichever tensor picks the member.
"""

from __future__ import annotations

import itertools
import re

_PICK = re.compile(r"\.index(\d+)of(\d+)(pad\d+|)\.")
_AXIS = re.compile(r"\.each(\d+)of(\d+)(?:pad(\d+))?\.")


def token(number: int, count: int, width: int) -> str:
    return f".index{number}of{count}{f'pad{width}' if width else ''}."


def picks(name: str) -> list[int]:
    """The numbers of the indexes in `name`, each once, in order."""
    return list(dict.fromkeys(int(match[1]) for match in _PICK.finditer(name)))


def bank_name(name: str) -> str:
    numbers = picks(name)
    return _PICK.sub(lambda match: f".each{numbers.index(int(match[1]))}of{match[2]}{match[3]}.", name)


def counts(bank: str) -> tuple[int, ...]:
    """The sizes of the leading axes of the bank with this name. Empty for any other name."""
    sizes = {int(match[1]): int(match[2]) for match in _AXIS.finditer(bank)}
    return tuple(sizes[axis] for axis in sorted(sizes))


def members(bank: str) -> list[tuple[str, tuple[int, ...]]]:
    """The name that a Python loop would have given each member, and its place in the bank."""

    def name_at(place: tuple[int, ...]) -> str:
        return _AXIS.sub(lambda match: str(place[int(match[1])]).zfill(int(match[3] or 0)), bank)

    return [(name_at(place), place) for place in itertools.product(*map(range, counts(bank)))]

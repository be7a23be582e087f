"""TensorFlow's counters of which features a program uses. Nothing here reports them."""

from __future__ import annotations

from collections import defaultdict


class Cell:
    """The value of a gauge for one set of labels."""

    def __init__(self) -> None:
        self._value: int | str = 0

    def set(self, value: int | str) -> None:
        self._value = value

    def increase_by(self, value: int) -> None:
        self._value = int(self._value) + value

    def value(self) -> int | str:
        return self._value


class Gauge:
    """A named value for each set of labels."""

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self.name, self.description, self.labels = name, description, labels
        self._cells: dict[tuple[str, ...], Cell] = defaultdict(Cell)

    def get_cell(self, *labels: str) -> Cell:
        return self._cells[labels]

"""The interpreter's value for a list tensor."""

from __future__ import annotations

from typing import Any


class ListValue:
    """An immutable list with holes, in which setting an item takes constant time.

    This is Baker's rerooting array: the version last used owns the dict of items, and every other
    version is one change away from a newer one.
    """

    __slots__ = ("_change", "_items", "growable", "size")

    def __init__(self, size: int, growable: bool, items: dict[int, Any] | None = None) -> None:
        self.size, self.growable = size, growable
        self._items: Any = {} if items is None else items
        self._change: Any = None

    def items(self) -> dict[int, Any]:
        """The items that are set. The dict is valid until another version of this list is used."""
        path, version = [], self
        while version._change is not None:
            path.append(version)
            version = version._change[2]
        for older in reversed(path):
            index, value, newer = older._change
            older._items, older._change = newer._hand_over(index, value, older), None
        return self._items

    def with_item(self, index: int, value: Any) -> ListValue:
        self.items()
        result = ListValue(max(self.size, index + 1), self.growable)
        result._items = self._hand_over(index, value, result)
        return result

    def _hand_over(self, index: int, value: Any, heir: ListValue) -> dict[int, Any]:
        items, self._items = self._items, None
        self._change = (index, items.pop(index, None), heir)
        if value is not None:
            items[index] = value
        return items

"""The memory behind the memos of `memoize.py`. Programs that derive the same tensor from the same data share one."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Sequence
from weakref import WeakValueDictionary

from eddyflow.compiler.backends.cpu.nodes import Recipe
from eddyflow.compiler.backends.cpu.runtime import memory


class Memo:
    def __init__(self, sources: Sequence[object]) -> None:
        self._sources = sources  # Their addresses name this memo, so they must outlive it.
        self._words = (ctypes.c_int64 * 3)()
        self._guard = memory.guard(self._words)
        self.address = ctypes.addressof(self._words)


_memos: WeakValueDictionary[Hashable, Memo] = WeakValueDictionary()


def memo_for(recipe: Recipe, cells: Sequence[memory.NativeCell]) -> Memo:
    variables = [cells[number] for number in recipe.cells]
    key = (
        recipe.text,
        *(variable.address for variable in variables),
        *((array.ctypes.data, array.strides) for array in recipe.constants),
    )
    return _memos.setdefault(key, Memo([*variables, *recipe.constants]))

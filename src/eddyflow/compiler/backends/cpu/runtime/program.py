"""A compiled plan, and calling it."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from eddyflow.compiler.backend import Run
from eddyflow.compiler.backends.cpu.nodes import Recipe
from eddyflow.compiler.backends.cpu.runtime import abi, jit, memory
from eddyflow.compiler.backends.cpu.runtime.image import Image, Site
from eddyflow.compiler.backends.cpu.runtime.memos import Memo, memo_for
from eddyflow.compiler.ir.nodes import Spec
from eddyflow.compiler.ir.values import MAX_SIZE, REF
from eddyflow.graph import errors, shapes
from eddyflow.ops.conversion import own_copy, quietly

_Entry = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_MIN_SHARED_ARGUMENT = 4096  # Bytes. A host call's smaller arguments are quicker to copy.


class NativeProgram:
    def __init__(self, image: Image, cells: Sequence[memory.NativeCell], threads: int) -> None:
        self.runtime = jit.runtime()
        self._library = self.runtime.link(*image.codes)
        self._entry: Callable[[ctypes.Array[ctypes.c_int64]], int] = _Entry(self._library["entry"])
        if any(site.function is not None for site in image.sites):
            self._entry = partial(quietly, self._entry)
        self.threads = threads if image.is_threaded else 1
        self._sites = image.sites
        self._kept = [_bound(each, cells) for each in image.bindings]
        self._table = (ctypes.c_int64 * len(self._kept))(
            *(item.ctypes.data if isinstance(item, np.ndarray) else item.address for item in self._kept)
        )
        outputs = image.outputs
        self._small = [(each.preallocated, each.dtype) for each in outputs if each.preallocated is not None]
        self._large = [(each.rank, each.dtype) for each in outputs if each.preallocated is None]
        by_place = sorted(range(len(outputs)), key=lambda at: outputs[at].preallocated is None)
        self._order = np.argsort(by_place).tolist() if self._large and self._small else None
        self._scalars = [at for at, (shape, _) in enumerate(self._small) if not shape]
        self._objects = [at for at, is_object in enumerate(image.takes_object) if is_object]
        given = len(image.takes_object) + len(self._small)
        self._results_at = abi.ARGUMENTS + given
        widths = [each.words for each in outputs if each.preallocated is None]
        self._result_places = list(accumulate(widths, initial=self._results_at))[:-1]
        returned = sum(widths)
        self._words = ctypes.c_int64 * (self._results_at + returned)
        self._pack = struct.Struct(f"4q{8 * (abi.ARGUMENTS - 4)}x{given}q{8 * returned}x").pack
        self._header = (self.threads, ctypes.addressof(self._table), abi.NO_FAILURE)

    def __call__(self, context: Run, /, sizes: Sequence[int], inputs: Sequence[Any]) -> list[Any]:
        """`inputs` are contiguous arrays, or any objects where the plan was compiled for one."""
        results = [np.empty(shape, dtype) for shape, dtype in self._small]

        def callback(site: int, address: int) -> None:
            if site:
                _host_call(context, self._sites[site], address)
                return
            loops = self._sites[words[abi.POLLED_SITE]].loops
            context.position = (loops[0], words[abi.POLLED_ITERATION]) if loops and loops[0] else None
            context.poll()

        words = self._words.from_buffer_copy(
            self._pack(id(callback), *self._header, *sizes, *map(id, inputs), *map(id, results))
        )
        if context.deadline is not None:
            words[abi.HAS_DEADLINE] = 1
        if self.threads > 1:
            self.runtime.need_threads(self.threads)
        # Each slot has its guard before it is filled, so that an interrupt leaks nothing.
        boxes = self._box_objects(words, inputs, len(sizes)) if self._objects else None
        owners = [memory.guard(words, at) for at in self._result_places] if self._large else ()
        try:
            failed = self._entry(words)
        except errors.OpError as error:
            self._locate(error, words)
            raise
        del boxes
        if failed:
            raise self._failure(words)
        for at in self._scalars:
            results[at] = results[at][()]
        if self._large:
            results += self._returned(words, owners)
        return results if self._order is None else [results[at] for at in self._order]

    def _box_objects(self, words: Any, inputs: Sequence[Any], size_count: int) -> list[object]:
        guards = []
        for at in self._objects:
            words[abi.ARGUMENTS + at] = 0
            guards.append(memory.guard(words, abi.ARGUMENTS + at))
            memory.put_object(ctypes.addressof(words) + 8 * (abi.ARGUMENTS + at), inputs[at - size_count])
        return guards

    def _returned(self, words: Any, owners: Sequence[object]) -> list[Any]:
        found = []
        for (rank, dtype), at, owner in zip(self._large, self._result_places, owners):
            if dtype == REF:
                found.append(own_copy(memory.object_in(words[at])))
            else:
                found.append(memory.as_array(owner, words[at + 1], dtype, tuple(words[at + 2 : at + 2 + rank]), True))
        return found

    def _failure(self, words: Any) -> errors.OpError:
        site = self._sites[words[abi.DETAILS]]
        if site.message is None:
            size = words[abi.DETAILS + 1]
            error = errors.out_of_memory(f"Unable to allocate {size:,} bytes" if size > 0 else "An allocation failed")
        else:
            shown = words[abi.DETAILS + 1 : abi.DETAILS + 1 + abi.SHOWN_VALUES]
            error = (site.error or errors.InvalidArgumentError).of(site.message.format(*shown))
        self._locate(error, words)
        return error

    def _locate(self, error: errors.OpError, words: Any) -> None:
        site = self._sites[words[abi.DETAILS]]
        positions = words[abi.DETAILS + 1 + abi.SHOWN_VALUES : abi.ARGUMENTS]
        error.op = error.op or site.source
        error.iterations[:0] = [(name, position) for name, position in zip(site.loops, positions) if name is not None]


def _bound(key: np.ndarray | Recipe | int, cells: Sequence[memory.NativeCell]) -> np.ndarray | memory.NativeCell | Memo:
    if isinstance(key, Recipe):
        return memo_for(key, cells)
    return cells[key] if isinstance(key, int) else key


def _host_call(context: Run, site: Site, address: int) -> None:
    assert site.function is not None
    args = []
    for dtype, rank in site.args:
        words = (ctypes.c_int64 * (2 + rank)).from_address(address)
        if dtype == REF:
            args.append(memory.object_in(words[0]))
        else:
            data, shape = (words[1], tuple(words[2:])) if rank else (address, ())
            size = math.prod(shape) * dtype.itemsize
            args.append(
                memory.shared_array(address, data, dtype, shape)
                if size >= _MIN_SHARED_ARGUMENT and words[0]
                else memory.copy_of(data, dtype, shape)
            )
        address += 8 * (2 + rank if rank else 1)
    try:
        for spec, value in zip(site.specs, site.function(context, *args), strict=True):
            address = _give(spec, value, address)
    except Exception as error:
        if site.source is None:  # The call only hands a result to Python.
            raise
        context.blame(error, site.source)


def _give(spec: Spec, value: Any, address: int) -> int:
    """Write one result of a host call, after its sizes that are not static. Returns the address of the next."""
    if spec.dtype == REF:
        memory.put_object(memory.word_at(address).value, value)
        return address + 8
    array = np.asarray(value, spec.dtype)
    if not shapes.compatible(spec.shape, array.shape):
        raise ValueError(f"The result has the shape {array.shape}, but the graph says {shapes.show(spec.shape)}")
    if not array.shape:
        ctypes.memmove(address, array.tobytes(), array.itemsize)
        return address + 8
    for size, known in zip(array.shape, spec.shape):
        if known is None:
            if size > MAX_SIZE:
                raise MemoryError(f"a size of {size} is too large")
            memory.word_at(address).value = size
            address += 8
    memory.word_at(address + 8).value = memory.put_array(memory.word_at(address).value, array)
    return address + 8 * (2 + array.ndim)

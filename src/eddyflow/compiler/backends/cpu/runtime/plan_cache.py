"""Compiled plans kept on disk under a digest of the plan itself, so that a later process need not even lower them.

An entry refers to the plan's ops, tensors and constants by their positions. Whatever cannot be described or pickled
makes a plan miss this cache, and no more: its object code is still found by its text.
"""

from __future__ import annotations

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np

import eddyflow
from eddyflow.compiler import debug
from eddyflow.compiler.backends.cpu.runtime import cache as disk
from eddyflow.compiler.backends.cpu.runtime.image import Image
from eddyflow.compiler.backends.cpu.runtime.profiler import Sampler
from eddyflow.graph import DType, Element, Operation, Tensor
from eddyflow.plan import Plan, Step, walk
from eddyflow.plan.steps import Arm, CellStep

_MIN_STEPS = 30  # Fewer are lowered about as quickly as they are looked up.
_MAX_BYTES = 8 * 2**20  # Of the plan's constants, and of an entry, which holds those that were folded from them.
_SOURCES = ("compiler", "data", "graph", "io_ops", "ops", "plan")


class _Indescribable(Exception):
    pass


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith((".py", ".ll")):
            status = entry.stat()
            yield entry.path, status.st_mtime_ns, status.st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _stamps(entry.path)


@cache
def _installation() -> str:
    """Changes with any code that takes part in compiling, as in an editable install, and not only with the version."""
    package = Path(eddyflow.__file__).parent
    stamps = sorted(stamp for name in _SOURCES for stamp in _stamps(os.fspath(package / name)))
    return f"{sys.version} {np.__version__} {llvmlite.__version__} {stamps}"


class Entry:
    """The place in the cache of one plan. `settings` is all else that its code depends on, with a faithful `repr`."""

    def __init__(self, plan: Plan, settings: object) -> None:
        self._plan, self._steps = plan, list(walk(plan.steps))
        ops = [op for step in self._steps for op in (step.op, *([step.cell] if isinstance(step, CellStep) else []))]
        self._ops = list(dict.fromkeys(ops))
        self._shared = [*self._ops, *plan.tensors[1:], *plan.constants.values()]
        self._positions = {id(each): position for position, each in enumerate(self._shared)}
        self._tensors: dict[int, int] = {}  # By `id`: the order in which they were described.
        try:
            self._key = self._digest(settings) if self._is_wanted() else None
        except _Indescribable:
            self._key = None

    def _is_wanted(self) -> bool:
        is_watched = any(map(debug.is_on, debug.TOPICS)) or debug.skipped_passes() or Sampler.active
        size = sum(getattr(value, "nbytes", 0) for value in self._plan.constants.values())
        return not is_watched and len(self._steps) >= _MIN_STEPS and size <= _MAX_BYTES and disk.folder() is not None

    def _digest(self, settings: object) -> str:
        digest = hashlib.sha256(f"{_installation()} {settings!r}".encode())
        for part in self._parts():
            digest.update(repr(part).encode())
        return digest.hexdigest()

    def _parts(self) -> Iterator[object]:
        plan = self._plan
        yield plan.feeds, plan.results, len(plan.steps), self._plain(plan.constants), self._plain(plan.tensors)
        for step in self._steps:
            yield type(step).__name__, [self._plain(getattr(step, field.name)) for field in fields(step)]
        for op in self._ops:
            if not type(op.definition).__module__.startswith("eddyflow."):
                raise _Indescribable  # The user may have changed its formula.
            attrs = {name: self._attribute(op, value) for name, value in op.attrs.items()}
            yield op.type, op.name, attrs, self._plain(op.inputs), self._plain(op.outputs)

    def _attribute(self, op: Operation, value: object) -> object:
        try:
            return self._plain(value)
        except _Indescribable:
            if op.definition.effect or op.construct is not None:
                return None  # Such as the function of a py_func. Only the op's own kernel looks at it.
            raise

    def _plain(self, value: object) -> object:
        """An equivalent whose `repr` says all of it."""
        match value:
            case list() | tuple():
                return [item if type(item) is int else self._plain(item) for item in value]
            case Tensor() if id(value) in self._tensors:
                return "tensor", self._tensors[id(value)]
            case None | str() | bool() | int() | float() | complex() | bytes():
                return value
            case dict():
                return self._plain(list(value.items()))
            case np.ndarray() | np.generic():
                data = repr(self._plain(value.tolist())).encode() if value.dtype == object else value.tobytes()
                strides = value.strides  # An entry may use the array's own memory.
                return value.dtype.str, value.shape, strides, hashlib.sha256(data).hexdigest()
            case DType():
                return value.name
            case Element():
                return self._plain([value.dtype, value.dims, value.element])
            case Tensor():
                self._tensors[id(value)] = len(self._tensors)
                described = [value.dtype, value.dims, value.element, value.is_live, value.value_index]
                return self._positions.get(id(value)), self._plain(described)
            case Operation():
                return self._positions.get(id(value)), value.name
            case Arm():
                return len(value.steps), value.results
        raise _Indescribable

    def load(self) -> Image | None:
        stored = None if self._key is None else disk.load(self._key)
        return None if stored is None else _Unpickler(stored, self._shared).load()

    def store(self, image: Image) -> None:
        if self._key is None or sum(getattr(each, "nbytes", 0) for each in image.bindings) > _MAX_BYTES:
            return
        file = io.BytesIO()
        try:
            _Pickler(file, self._positions).dump(image)
        except (pickle.PicklingError, AttributeError, TypeError):  # A host call holds a closure.
            return
        disk.store(self._key, file.getvalue())


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, positions: dict[int, int]) -> None:
        super().__init__(file)
        self._positions = positions

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, (Operation, Tensor, Step, np.ndarray)):
            return None
        if id(value) not in self._positions and not isinstance(value, np.ndarray):
            raise pickle.PicklingError(f"{value} is not part of the plan")
        return self._positions.get(id(value))


class _Unpickler(pickle.Unpickler):
    """An entry is trusted as far as the machine code in it is: only this user can write to the cache."""

    def __init__(self, stored: bytes, shared: list[object]) -> None:
        super().__init__(io.BytesIO(stored))
        self._shared = shared

    def persistent_load(self, position: int) -> object:
        return self._shared[position]

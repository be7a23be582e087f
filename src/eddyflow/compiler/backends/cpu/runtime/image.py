"""All that running a compiled plan needs, apart from its variables, and none of the IR. It can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eddyflow.compiler.backends.cpu.codegen.buffers import Unit
from eddyflow.compiler.backends.cpu.nodes import Recipe
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.backends.cpu.runtime.machine_code import object_codes
from eddyflow.compiler.ir.nodes import HostCall, Spec
from eddyflow.compiler.ir.values import REF, Value
from eddyflow.compiler.ir.views import static_shape
from eddyflow.graph import Operation, errors


@dataclass
class Site:
    """What a run needs of an `abi.Site`."""

    source: Operation | None
    loops: list[str | None]
    message: str | None = None
    error: type[errors.OpError] | None = None
    function: Callable[..., Sequence[object]] | None = None
    args: Sequence[tuple[np.dtype, int]] = ()  # Each one's dtype and rank.
    specs: Sequence[Spec] = ()


class Output(NamedTuple):
    dtype: np.dtype
    rank: int
    words: int  # Its `abi.passing_words`.
    preallocated: tuple[int, ...] | None  # Its shape, if Python makes the array.


@dataclass
class Image:
    codes: list[bytes]
    sites: list[Site]
    bindings: list[np.ndarray | Recipe | int]  # Constants, memos, and the numbers of variables.
    takes_object: list[bool]  # For each param.
    outputs: list[Output]
    is_threaded: bool


def image_of(unit: Unit, threads: int) -> Image:
    """LLVM works on this many threads."""
    root = unit.fusion.root
    return Image(
        object_codes(unit.module.sources(), unit.module.target, threads),
        list(map(_site, unit.sites)),
        [np.ascontiguousarray(key.const) if isinstance(key, Value) else key for key in unit.bindings],
        [param.dtype == REF for param in root.params],
        list(map(_output, root.outputs)),
        bool(unit.threaded),
    )


def _output(value: Value) -> Output:
    shape = static_shape(value) if abi.is_preallocated(value) else None
    return Output(value.dtype, value.rank, abi.passing_words(value), shape)


def _site(site: abi.Site) -> Site:
    node = site.node
    if isinstance(node, HostCall):
        args = [(arg.dtype, arg.rank) for arg in node.args]
        return Site(site.source, site.loops, function=node.function, args=args, specs=node.specs)
    return Site(site.source, site.loops) if node is None else Site(site.source, site.loops, node.message, node.error)

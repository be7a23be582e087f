"""The processor that code is made for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache

import numpy as np

# EDDYFLOW_TARGET may name one of these, to make code for less than this machine has, or for another to look at.
_NAMED = {
    "sse2": ("x86_64", "x86-64", "+sse2"),
    "avx2": ("x86_64", "haswell", "+avx,+avx2,+fma,+f16c"),
    "neon": ("aarch64", "generic", "+neon"),
}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return _vector_bytes(self)

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def tile_vectors(self) -> int:
        """How many vectors wide a matrix product's register tile is."""
        return self.registers // 8

    def lanes(self, dtype: np.dtype) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)

    def panel_width(self, dtype: np.dtype) -> int:
        """The columns of a register tile, and so of each panel of a packed matrix."""
        return self.tile_vectors * self.lanes(dtype)


@cache
def _vector_bytes(target: Target) -> int:
    if target.has("avx512f"):
        return 64
    return 32 if target.has("avx2") else 16


@cache
def _target(name: str) -> Target:
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    if not name:
        return Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if name not in _NAMED:
        raise ValueError(f"EDDYFLOW_TARGET must be one of {', '.join(_NAMED)}, not {name!r}")
    machine, cpu, features = _NAMED[name]
    return Target(machine + triple[triple.index("-") :], cpu, features)


def host_target() -> Target:
    return _target(os.environ.get("EDDYFLOW_TARGET", ""))

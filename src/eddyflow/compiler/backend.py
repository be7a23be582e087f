"""The seam between the runtime and a back end. The runtime knows a back end only by these protocols."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from eddyflow.compiler.ir.nodes import Program

if TYPE_CHECKING:
    from eddyflow.graph import Operation, Value


class Storage(Protocol):
    """Where a back end keeps one variable, whose dtype and shape never change."""

    shape: tuple[int, ...]

    @property
    def is_set(self) -> bool: ...

    def get(self) -> np.ndarray:
        """The value, as an array that later writes do not change."""

    def set(self, array: np.ndarray) -> None: ...

    def borrow(self, array: np.ndarray) -> None:
        """As `set`, for an array that nobody will change, so that it need not be copied until it is written."""

    def own(self) -> np.ndarray:
        """The value, as an array whose changes are the variable's. Earlier results of `get` keep theirs."""

    def clear(self) -> None: ...


class Run(Protocol):
    """What compiled code needs of the run that calls it. Host calls get it as their first argument."""

    position: tuple[str, int] | None  # The outermost loop that is running, and its iteration.
    deadline: float | None  # If there is one, long stretches of code without a loop poll too.

    def poll(self) -> None:
        """Raise if the run should stop."""

    def blame(self, error: Exception, op: Operation) -> None:
        """Raise a host call's error as that of `op`."""


class Executable(Protocol):
    def __call__(self, run: Run, /, sizes: Sequence[int], inputs: Sequence[Value]) -> list[Value]:
        """The program's outputs. `sizes` and then `inputs` are its params: contiguous arrays, or objects for REF."""


class Backend(Protocol):
    @property
    def rules(self) -> Mapping[str, Callable[..., object]]:
        """Lowering rules of its own, by op type, which come before the shared ones."""

    @property
    def scalarized_floats(self) -> int:
        """In a loop, lowering turns a float tensor of up to this many elements into scalars."""

    def storage(self, dtype: np.dtype, shape: tuple[int, ...]) -> Storage: ...

    def compile(self, program: Program, variables: Sequence[Storage]) -> Executable:
        """`variables` are indexed by the `cell` of the program's nodes. The program may be changed."""

"""Where each thread's next op goes, and the contexts that change that for a while."""

from __future__ import annotations

import re
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from eddyflow.graph.blocks import Block
from eddyflow.graph.origin import is_users
from eddyflow.graph.tensor import Operation, Tensor

if TYPE_CHECKING:
    from eddyflow.graph.graph import Graph

_OP_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*$")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\-/>]*$")


def check_name(name: str, kind: str, inner: bool = False) -> None:
    if not (_INNER_NAME if inner else _OP_NAME).match(name):
        hint = ". A tensor was formatted into it; to pick layers by a tensor, format `eddyflow.index(j, count)`."
        raise ValueError(f"'{name}' is not a valid {kind} name{hint * ('Tensor(' in name or '<tf.' in name)}")


class Building(threading.local):
    def __init__(self, root: Block) -> None:
        self.block = root
        self.scope = self.container = ""
        self.controls: tuple[Operation, ...] = ()
        self.devices: tuple[Any, ...] = ()
        self.overrides: dict[str, str] = {}
        self.gradient_of: Operation | None = None
        self.recorders: tuple[list[Operation], ...] = ()  # Each new op is appended to these.
        self.stand_in: Callable[[Tensor], Tensor] | None = None  # Gives the tensor to use in place of another.


class Using:
    """Sets fields of the graph's `Building`, and puts them back."""

    def __init__(self, graph: Graph, **settings: Any) -> None:
        self._graph, self._settings = graph, settings

    def __enter__(self) -> Any:
        state = self._graph.building.__dict__
        self._saved = {key: state[key] for key in self._settings}
        state.update(self._settings)

    def __exit__(self, *exception: Any) -> None:
        self._graph.building.__dict__.update(self._saved)


class ControlDependencies(Using):
    """Warns if the user's block built no op, since then nothing waits."""

    def __enter__(self) -> None:
        super().__enter__()
        self._version = self._graph.version

    def __exit__(self, *exception: Any) -> None:
        super().__exit__()
        adds_edges = len(self._settings["controls"]) > len(self._saved["controls"])
        if self._version == self._graph.version and adds_edges and exception[0] is None and is_users(sys._getframe(1)):
            warnings.warn(
                "These control dependencies have no effect: they apply to ops that are built inside the "
                "block, and none was. Wrap the existing tensor in tf.identity there, or call "
                "eddyflow.run_after(existing, first).",
                stacklevel=2,
            )


class NameScope:
    def __init__(self, graph: Graph, name: str | None) -> None:
        self._graph, self._name = graph, name

    def __enter__(self) -> str:
        building, name = self._graph.building, self._name
        self._saved = building.scope
        if name:
            check_name(name, "scope", inner=bool(self._saved))
        building.scope = scope = "" if not name else name[:-1] if name[-1] == "/" else self._graph.unique_name(name)
        return scope + "/" if scope else ""

    def __exit__(self, *exception: Any) -> None:
        self._graph.building.scope = self._saved

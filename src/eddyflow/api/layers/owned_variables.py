"""The variables that the function of a Keras `Lambda` layer makes, which belong to that layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow.api.state.variables import Variable, variable_creator_scope
from eddyflow.graph import get_default_graph


class OwnedVariables:
    """Records what a function's first call creates, and hands those variables to later calls in that order."""

    def __init__(self) -> None:
        self._made: list[tuple[str, Variable]] = []

    @property
    def variables(self) -> list[Variable]:
        """Each variable once, though a loop body that is traced again asks for its own twice."""
        return list({id(variable): variable for _, variable in self._made}.values())

    @contextmanager
    def call(self, only_in_blocks: bool = False) -> Iterator[None]:
        """Surrounds one call. With `only_in_blocks`, it takes only what is made in the function's loops or branches."""
        graph = get_default_graph()
        outermost = graph.building.block
        unused = [(name, variable) for name, variable in self._made if variable.graph is graph]

        def create(next_creator: Callable[..., Variable], **options: Any) -> Variable:
            if only_in_blocks and graph.building.block is outermost:
                return next_creator(**options)
            name = (options.get("name") or "Variable").rstrip("/").rpartition("/")[2]
            for position, (made_as, _) in enumerate(unused):
                if made_as == name:
                    return unused.pop(position)[1]
            variable = next_creator(**options)
            self._made.append((name, variable))
            return variable

        with variable_creator_scope(create):
            yield

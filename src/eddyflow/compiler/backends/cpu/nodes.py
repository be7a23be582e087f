"""Nodes that only the CPU's own passes make."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from eddyflow.compiler.ir.nodes import Effect, Node, node_class
from eddyflow.compiler.ir.values import Value

Matrix = tuple[tuple[float, ...], ...]


@node_class
class Transform(Node):
    """`x` with a small constant matrix applied along each of two axes, as in Winograd's convolution.

    Its kernel reads each tile once, and has the arithmetic written out with the zeros left away.
    """

    x: Value
    matrix: Matrix
    axes: tuple[int, int]


@dataclass(eq=False)
class Recipe:
    """How a memoized tensor comes from variables and large constants. The text is that of its nodes."""

    text: str = field(repr=False)
    cells: list[int]
    constants: list[np.ndarray] = field(repr=False)


@node_class
class Version(Node):
    """A number that grows whenever the variable is written."""

    cell: int


@node_class
class Recall(Node):
    """Whether the memo has a tensor for this stamp, and that tensor. If not, it is absent."""

    stamp: Value
    recipe: Recipe


@node_class
class Memorize(Node):
    value: Value
    stamp: Value
    recipe: Recipe

    @property
    def effect(self) -> Effect:
        return Effect.WRITES_VARIABLE

"""Nodes that stay whole until a back end sees them, since each machine has its own best way to compute them.

Their operands' sizes have been checked. The CPU expands them into loops and tiled products; XLA has an op for each.
"""

from __future__ import annotations

from dataclasses import dataclass

from eddyflow.compiler.ir.nodes import Node, node_class
from eddyflow.compiler.ir.values import Value


class HighLevel(Node):
    pass


@node_class
class MatMul(HighLevel):
    """[*batch, rows, inner] times [..., inner, columns]. The leading sizes of `b` broadcast to `batch`."""

    a: Value
    b: Value


@dataclass(frozen=True)
class Window:
    """How a filter moves over the spatial axes. `padding` is "SAME", "VALID", or the margins of each axis."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: str | tuple[tuple[int, int], ...]


@node_class
class Convolution(HighLevel):
    """`x` is [batch, *spatial, channels], and `filter` is [*taps, channels, outputs].

    A `depthwise` convolution keeps the channels apart, and makes `outputs` results of each.
    """

    x: Value
    filter: Value
    window: Window
    depthwise: bool


@node_class
class ConvolutionToInput(HighLevel):
    """The gradient of a Convolution with respect to `x`, which has the result's shape."""

    filter: Value
    grad: Value
    window: Window
    depthwise: bool


@node_class
class ConvolutionToFilter(HighLevel):
    """The gradient of a Convolution with respect to its filter, which has the result's shape."""

    x: Value
    grad: Value
    window: Window
    depthwise: bool


@node_class
class Scan(HighLevel):
    """Running totals along an axis. An `exclusive` total leaves its own element out."""

    fn: str  # "add", "mul", "or" or "logaddexp".
    x: Value
    axis: int
    exclusive: bool
    reverse: bool


@node_class
class TopK(HighLevel):
    """The largest entries of each row of `x` in falling order, and their int32 places. The results say how many.

    NaN is the largest, the two zeros are equal, and of equal entries the earlier comes first.
    """

    x: Value

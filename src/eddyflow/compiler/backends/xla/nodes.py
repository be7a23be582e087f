"""What this back end adds to the core IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from eddyflow.compiler.ir.builder import placed
from eddyflow.compiler.ir.high_level import HighLevel
from eddyflow.compiler.ir.nodes import HostCall, Node, node_class
from eddyflow.compiler.ir.values import Shape, Value


@node_class
class Call(HighLevel):
    """A JAX function with no effect. It gets its operands with their padding, and gives one result or a tuple."""

    operands: list[Value]
    function: Callable[..., object]


def call(function: Callable[..., object], operands: Sequence[Value], *outs: tuple[np.dtype, Shape]) -> Sequence[Value]:
    return placed(Call(list(operands), function), *outs).outs


class Unsupported(Exception):
    """XLA cannot take this node. `why` completes "it runs on the CPU, as ..."."""

    def __init__(self, node: Node, why: str) -> None:
        super().__init__(why)
        self.node, self.why = node, why


def words_failure(node: Node) -> bool:
    """Whether a node is a host call that only words the message of a failed assertion, and so can wait."""
    return isinstance(node, HostCall) and not node.why and not node.specs

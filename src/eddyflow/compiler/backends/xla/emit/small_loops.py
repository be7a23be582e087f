"""On the CPU, XLA dispatches each kernel of a loop's body in every iteration, unless it makes one kernel of the loop.

It does that for small loops, but counts a loop's tapes towards its size. We know which loops only touch a row of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from jax.experimental import scheduling_groups

from eddyflow.compiler.ir import nodes
from eddyflow.compiler.ir.values import Value, static_count

_Result = TypeVar("_Result")
_MAX_ELEMENTS = 64
_PLAIN = (nodes.Map, nodes.Pack, nodes.Reshape, nodes.Reduce, nodes.Concat, nodes.Iota, nodes.Assume, nodes.Check)


def is_small(loop: nodes.While) -> bool:
    return all(map(_is_small_step, loop.inner_nodes()))


def _is_small_step(node: nodes.Node) -> bool:
    if isinstance(node, (nodes.Construct, nodes.ReadVariable, nodes.Resize)):
        return True
    if isinstance(node, nodes.Update):
        return _is_few(node.value) and _is_slice(node, node.value)
    if isinstance(node, nodes.View):
        return _is_few(node.out) and not any(start.shape for start in node.starts)
    return isinstance(node, _PLAIN) and all(map(_is_few, (*node.args, *node.outs)))


def _is_few(value: Value) -> bool:
    count = static_count(value.shape)
    return count is not None and count <= _MAX_ELEMENTS


def _is_slice(node: nodes.Update, value: Value) -> bool:
    """A scatter cannot be part of such a kernel."""
    axes = sorted(axis for pairs in node.terms for axis, step in pairs if step)
    is_simple = not any(start.shape for start in node.starts) and all(len(pairs) < 2 for pairs in node.terms)
    return is_simple and axes == [axis for axis, size in enumerate(value.shape) if size != 1]


def as_one_kernel(function: Callable[[], _Result]) -> _Result:
    return scheduling_groups.xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")()

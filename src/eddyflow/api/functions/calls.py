"""One call of a function in a graph: it is traced or copied, and its results wait for all of its effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.autograph import values
from eddyflow.api.autograph.loops import is_stream
from eddyflow.api.control_flow.structures import as_leaf, components, rebuilt
from eddyflow.graph import Composite, Operation, Tensor, get_default_graph, nest
from eddyflow.graph.function import Function, tracing
from eddyflow.ops import convert, raw
from eddyflow.ops.core.control import passed_on


class Traced:
    """The ops that one call of `body` built from `params`, and the structure of what it returned."""

    def __init__(self, body: Callable[[], Any], params: Sequence[Tensor] = ()) -> None:
        with tracing(get_default_graph()) as trace:
            result = values.unwrapped(body())
            self.leaves = [_result_leaf(leaf) for leaf in nest.flatten(_with_lists_stacked(result))]
        self.structure = _with_lists_stacked(result, lambda _grown: None)
        self.function = Function(trace, params, components(self._carried()))

    def _carried(self) -> list[Any]:
        return [leaf for leaf in self.leaves if isinstance(leaf, (Tensor, Composite))]

    def can_be_copied(self) -> bool:
        """Whether `copy` works here. If not, the Python function must be called again."""
        own = set(self.function.ops)
        plain = all(leaf is None or isinstance(leaf, (Tensor, Composite)) or leaf in own for leaf in self.leaves)
        return plain and self.function.can_inline()

    def results(self) -> Any:
        """What the traced call gives."""
        return self._finish(self.function.results, self.function.effects)

    def copy(self, arguments: Sequence[Tensor]) -> Any:
        """What another call gives."""
        return self._finish(*self.function.inline(arguments))

    def _finish(self, tensors: list[Tensor], effects: list[Operation]) -> Any:
        graph = get_default_graph()
        ops = [leaf for leaf in self.leaves if isinstance(leaf, Operation)]
        outside = [op for op in ops if op not in self.function.ops]
        with graph.control_dependencies(effects + outside):
            if self.structure is None and not tensors:
                return raw.NoOp(name="done")
            outputs = [passed_on(tensor, name="Identity") for tensor in tensors]
            done = raw.NoOp(name="done") if ops else None
        for output in outputs:
            if effects and output.element is None:
                output.op.gradient_override = _after_the_effects
        carried = iter(rebuilt(self._carried(), outputs))
        leaves = [next(carried) if isinstance(leaf, (Tensor, Composite)) else leaf for leaf in self.leaves]
        return nest.pack_sequence_as(self.structure, [done if leaf in ops else leaf for leaf in leaves])


def _after_the_effects(op: Operation, grad: Tensor) -> Tensor:
    """A run that needs only a function's gradient still calls the function."""
    graph = op.graph
    if not op.block.encloses(graph.building.block):
        return grad
    with graph.control_dependencies(op.control_inputs):
        return passed_on(grad)


def _with_lists_stacked(result: Any, stack: Callable[[Any], Any] = convert) -> Any:
    result = values.unwrapped(result)
    if isinstance(result, values.GrowingList):
        return stack(result)
    if not nest.is_nested(result):
        return result
    return nest.like(result, [_with_lists_stacked(child, stack) for _, child in nest.children(result)])


def _result_leaf(leaf: Any) -> Any:
    if leaf is None or isinstance(leaf, Operation) or is_stream(leaf):
        return leaf
    try:
        return as_leaf(leaf)
    except (TypeError, ValueError):
        raise TypeError(f"A tf.function can return only tensors, None and nests of those, not {leaf!r}") from None


def with_effects(body: Callable[[], Any]) -> Any:
    """The results of `body`, which wait for every effect that it builds."""
    return Traced(body).results()

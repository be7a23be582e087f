"""Lists of ops and tensors, and views of a part of a graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from eddyflow.graph import Graph, Operation, Tensor
from eddyflow.graph.clone import inner_ops, recorded_construct, used_tensors

Elements = Graph | Operation | Tensor | Iterable[Any]


def _flat(elements: Elements) -> Iterator[Operation | Tensor]:
    if isinstance(elements, (Operation, Tensor)):
        yield elements
    elif isinstance(elements, Graph):
        yield from elements.get_operations()
    elif isinstance(elements, SubGraphView):
        yield from elements.ops
    elif isinstance(elements, Iterable) and not isinstance(elements, str):
        for each in elements:
            yield from _flat(each)
    else:
        raise TypeError(f"Expected ops or tensors, but got {elements!r}")


def _only(kind: type, elements: Elements, check_graph: bool, allow_graph: bool, ignore_others: bool) -> list[Any]:
    if isinstance(elements, Graph) and not allow_graph:
        raise TypeError("allow_graph is False, so a whole graph cannot be given.")
    found = list(_flat(elements))
    if check_graph and len({each.graph for each in found}) > 1:
        raise ValueError("The ops and tensors must all be from one graph.")
    if not ignore_others and (other := next((each for each in found if not isinstance(each, kind)), None)) is not None:
        raise TypeError(f"Expected a {kind.__name__}, but got {other!r}")
    return [each for each in found if isinstance(each, kind)]


def make_list_of_op(
    ops: Elements, check_graph: bool = True, allow_graph: bool = True, ignore_ts: bool = False
) -> list[Operation]:
    """An op, several ops or all of a graph's, as a list."""
    return _only(Operation, ops, check_graph, allow_graph, ignore_ts)


def make_list_of_t(
    ts: Elements, check_graph: bool = True, allow_graph: bool = True, ignore_ops: bool = False
) -> list[Tensor]:
    """A tensor, several tensors or all of a graph's, as a list."""
    if isinstance(ts, Graph) and allow_graph:
        return get_tensors(ts)
    return _only(Tensor, ts, check_graph, allow_graph, ignore_ops)


def get_tensors(graph: Graph) -> list[Tensor]:
    """Every tensor of the graph."""
    return [tensor for op in graph.get_operations() for tensor in op.outputs]


def get_generating_ops(ts: Elements) -> list[Operation]:
    """The op of each tensor."""
    return [tensor.op for tensor in make_list_of_t(ts, allow_graph=False)]


def get_consuming_ops(ts: Elements) -> list[Operation]:
    """The ops that take any of the tensors."""
    return list(dict.fromkeys(op for tensor in make_list_of_t(ts, allow_graph=False) for op in tensor.consumers()))


def filter_ops(ops: Elements, positive_filter: Callable[[Operation], bool] | Literal[True]) -> list[Operation]:
    """The ops that the function accepts, or all of them for True."""
    return [op for op in make_list_of_op(ops) if positive_filter is True or positive_filter(op)]


def filter_ts(ops: Elements, positive_filter: Callable[[Tensor], bool] | Literal[True]) -> list[Tensor]:
    """Those inputs and outputs of the ops that the function accepts, or all of them for True."""
    tensors = dict.fromkeys(tensor for op in make_list_of_op(ops) for tensor in (*inputs_of(op), *op.outputs))
    return [tensor for tensor in tensors if positive_filter is True or positive_filter(tensor)]


def filter_ops_from_regex(ops: Elements, regex: str | re.Pattern[str]) -> list[Operation]:
    """The ops in whose names the pattern is found."""
    return filter_ops(ops, lambda op: bool(re.search(regex, op.name)))


def filter_ts_from_regex(ops: Elements, regex: str | re.Pattern[str]) -> list[Tensor]:
    """The ops' inputs and outputs in whose names the pattern is found."""
    return filter_ts(ops, lambda tensor: bool(re.search(regex, tensor.name)))


def get_name_scope_ops(ops: Elements, scope: str) -> list[Operation]:
    """The ops that lie in a name scope, or have its name."""
    return filter_ops_from_regex(ops, f"^{scope.rstrip('/')}(/.*)?$")


def select_ops(
    *args: Any,
    graph: Graph | None = None,
    positive_filter: Callable[[Operation], bool] | None = None,
    restrict_ops_regex: bool = False,
) -> list[Operation]:
    """The ops given, and those of `graph` that match the patterns given. A pattern may start with `(?#ops)`."""
    found: list[Operation] = []
    for arg in args:
        if not isinstance(arg, (str, re.Pattern)):
            found += make_list_of_op(arg, ignore_ts=True)
        elif _is_pattern_for("ops", "ts", arg, restrict_ops_regex):
            found += filter_ops_from_regex(_searched(graph), arg)
    return filter_ops(dict.fromkeys(found), positive_filter or True)


def select_ts(
    *args: Any,
    graph: Graph | None = None,
    positive_filter: Callable[[Tensor], bool] | None = None,
    restrict_ts_regex: bool = False,
) -> list[Tensor]:
    """The tensors given, and those of `graph` that match the patterns given. A pattern may start with `(?#ts)`."""
    found: list[Tensor] = []
    for arg in args:
        if not isinstance(arg, (str, re.Pattern)):
            found += make_list_of_t(arg, ignore_ops=True)
        elif _is_pattern_for("ts", "ops", arg, restrict_ts_regex):
            found += filter_ts_from_regex(_searched(graph), arg)
    return [tensor for tensor in dict.fromkeys(found) if positive_filter is None or positive_filter(tensor)]


def select_ops_and_ts(*args: Any, **kwargs: Any) -> tuple[list[Operation], list[Tensor]]:
    """`select_ops` and `select_ts` at once. A pattern picks tensors only if it starts with `(?#ts)`."""
    return select_ops(*args, **kwargs), select_ts(*args, restrict_ts_regex=True, **kwargs)


def _is_pattern_for(kind: str, other: str, pattern: str | re.Pattern[str], must_say_so: bool) -> bool:
    text = re.compile(pattern).pattern
    return text.startswith(f"(?#{kind})") or not (must_say_so or text.startswith(f"(?#{other})"))


def _searched(graph: Graph | None) -> Graph:
    if graph is None:
        raise ValueError("Give the `graph` in which to look for a pattern.")
    return graph


def inputs_of(op: Operation) -> list[Tensor]:
    """What the op uses from beside or around it. A tape stands for an output of its loop or branch."""
    return [] if recorded_construct(op) is not None else used_tensors(op)


def outermost(ops: Iterable[Operation]) -> list[Operation]:
    """`ops` without those that lie in a loop or branch that is among them."""
    ops = list(dict.fromkeys(ops))
    inside = {each for op in ops for each in inner_ops(op)}
    return [op for op in ops if op not in inside]


def compute_boundary_ts(ops: Elements) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """The tensors that enter the ops, those that leave them, and those that pass between them."""
    members = outermost(make_list_of_op(ops))
    inside = {each for op in members for each in (op, *inner_ops(op))}
    used = list(dict.fromkeys(tensor for op in members for tensor in inputs_of(op)))
    between = [tensor for tensor in used if tensor.op in inside]
    kept_in = {tensor for tensor in between if inside.issuperset(tensor.consumers())}
    leaving = [tensor for op in members for tensor in op.outputs if tensor not in kept_in]
    return [tensor for tensor in used if tensor.op not in inside], leaving, between


class SubGraphView:
    """Some ops of a graph, with the tensors that enter and leave them. It does not follow later changes."""

    def __init__(self, inside_ops: Elements = (), passthrough_ts: Elements = ()) -> None:
        self.ops = make_list_of_op(inside_ops)
        entering, leaving, between = compute_boundary_ts(self.ops)
        known = {*entering, *leaving, *between}
        self.passthroughs = [tensor for tensor in make_list_of_t(passthrough_ts) if tensor not in known]
        self.inputs, self.outputs = entering + self.passthroughs, leaving + self.passthroughs

    @property
    def graph(self) -> Graph | None:
        return next((op.graph for op in self.ops + get_generating_ops(self.passthroughs)), None)

    @property
    def connected_inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if not self.is_passthrough(tensor)]

    @property
    def connected_outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.outputs if not self.is_passthrough(tensor)]

    def __bool__(self) -> bool:
        return self.graph is not None

    def op(self, op_id: int) -> Operation:
        """The op at this position."""
        return self.ops[op_id]

    def is_passthrough(self, t: Tensor) -> bool:
        """Whether the tensor is both an input and an output, and touches none of the ops."""
        return t in self.passthroughs

    def input_index(self, t: Tensor) -> int:
        """The tensor's position among the inputs."""
        return self.inputs.index(t)

    def output_index(self, t: Tensor) -> int:
        """The tensor's position among the outputs."""
        return self.outputs.index(t)

    def find_op_by_name(self, op_name: str) -> Operation:
        """The op of this name."""
        found = [op for op in self.ops if op.name == op_name]
        if not found:
            raise ValueError(f"The view has no op named '{op_name}'.")
        return found[0]

    def consumers(self) -> list[Operation]:
        """The ops outside the view that take its outputs."""
        inside = set(self.ops)
        return [op for op in get_consuming_ops(self.outputs) if op not in inside]


def make_view(*args: Any, graph: Graph | None = None) -> SubGraphView:
    """A view of the given ops, tensors and patterns, as `select_ops_and_ts` takes them."""
    if len(args) == 1 and isinstance(args[0], SubGraphView):
        return args[0]
    return SubGraphView(*select_ops_and_ts(*args, graph=graph))


def make_view_from_scope(scope: str, graph: Graph) -> SubGraphView:
    """A view of the ops in a name scope."""
    return SubGraphView(get_name_scope_ops(graph, scope))

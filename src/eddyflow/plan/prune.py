"""Finding what a run needs: ops, variable reads, and the outputs of each loop and branch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from eddyflow.graph import Block, Branch, Construct, Loop, Operation, Role, Tensor, dtypes

_NO_STEP = (Role.VARIABLE, Role.LOOP_PARAM, Role.LOOP_INDEX)
_DONE = -2


def done_mark(op: Operation) -> Tensor:
    """A boolean to feed in order to say that an earlier part of a partial run has run `op`."""
    if "_done_mark" not in vars(op):
        vars(op)["_done_mark"] = mark = Tensor(op, _DONE, dtypes.bool)
        mark.dims = ()
    return vars(op)["_done_mark"]


@dataclass(eq=False)
class Node:
    """An op, or the read of `variable` that comes just before `op`."""

    op: Operation
    variable: Operation | None = None
    sources: list[Node] = field(default_factory=list)  # What it waits for, by data or by control.
    result_of: list[Block] = field(default_factory=list)  # Blocks that need it at their end.
    tapes: list[Tensor] = field(default_factory=list)  # Those that record it.
    block: Any = None  # Where it runs, which for pure work may be a branch further in than its op.

    @property
    def position(self) -> tuple[int, bool]:
        return self.op._id, self.variable is None


class Needs:
    """The closure of the fetches under data and control edges, stopping at fed tensors."""

    def __init__(self, fetches: Iterable[Tensor | Operation], fed: Collection[Tensor]) -> None:
        self.fed = fed
        self.nodes: dict[Any, Node] = {}  # By op, or by (op, variable) for a read.
        self.outputs: dict[Construct, set[int]] = defaultdict(set)
        self.tapes: dict[Construct, list[Tensor]] = defaultdict(list)
        self._done = {tensor.op for tensor in fed if tensor.value_index == _DONE}
        self._seen: set[Tensor] = set()
        self._tensors: list[Tensor] = []
        self._nodes: list[Node] = []
        for fetch in fetches:
            found = self._run(fetch) if isinstance(fetch, Operation) else self._value(fetch, None)
            self._keep(found, fetch.graph.root)
        while self._tensors or self._nodes:
            if self._tensors:
                self._follow(self._tensors.pop())
            else:
                self._expand(self._nodes.pop())

    def fed_as(self, tensor: Tensor) -> Tensor | None:
        """The fed tensor that gives this one's value. Feeding a variable feeds its `/read` too."""
        if tensor in self.fed:
            return tensor
        own = tensor.variable_op.outputs[0] if tensor.is_live else None
        return own if own in self.fed else None

    def _node(self, op: Operation, variable: Operation | None = None) -> Node:
        key = op if variable is None else (op, variable)
        if key not in self.nodes:
            self.nodes[key] = Node(op, variable, block=op.block)
            self._nodes.append(self.nodes[key])
        return self.nodes[key]

    def _keep(self, node: Node | None, block: Block) -> None:
        if node is not None:
            node.result_of.append(block)

    def _run(self, op: Operation) -> Node | None:
        """Need an op for its own sake, as a target or a control input."""
        if op.definition.role in _NO_STEP or (op.outputs and op.outputs[0].is_live):
            return None
        if op in self._done or (op.definition.is_fed and op.outputs[0] in self.fed):
            return None
        if op.construct is not None:
            for output in op.outputs:
                self._value(output, None)
        return (
            self._value(op.outputs[0], None) if op.definition.role in (Role.TAPE, Role.VALUE_READ) else self._node(op)
        )

    def _value(self, tensor: Tensor, reader: Operation | None) -> Node | None:
        """Need a tensor's value, and return the node that gives it."""
        op = tensor.op
        if self.fed_as(tensor) is not None:
            return None
        if tensor.is_live:
            return None if reader is None else self._node(reader, tensor.variable_op)
        if op.definition.role is Role.VALUE_READ:
            return self._value(op.inputs[0], op.attrs["reader"])
        if op.construct is None and op.definition.role not in (Role.TAPE, Role.LOOP_PARAM, Role.LOOP_INDEX):
            return self._node(op)
        if tensor not in self._seen:
            self._seen.add(tensor)
            self._tensors.append(tensor)
        if op.definition.role is Role.TAPE:
            return self._node(op.attrs["construct"].op)
        return None if op.construct is None else self._node(op)

    def _follow(self, tensor: Tensor) -> None:
        """Constructs are pruned per output."""
        op, position = tensor.op, tensor.value_index
        if op.definition.role is Role.TAPE:
            self.tapes[op.attrs["construct"]].append(tensor)
            if (recorded := self._value(op.inputs[0], None)) is not None:
                recorded.tapes.append(tensor)
        elif op.definition.role is Role.LOOP_PARAM:
            loop: Any = op.block.owner
            position = op.attrs["position"]
            self.outputs[loop].add(position)
            self._wait(self._node(loop.op), self._value(loop.op.inputs[position], loop.op))
            self._keep(self._value(loop.body.results[position], None), loop.body)
        elif op.definition.role is Role.LOOP:
            for param in op.construct.params[position : position + 1]:
                self._value(param, None)
        elif op.definition.role is Role.BRANCH:
            self.outputs[op.construct].add(position)
            for block in op.construct.blocks:
                self._keep(self._value(block.results[position], None), block)

    def _wait(self, node: Node, source: Node | None) -> None:
        if source is not None:
            node.sources.append(source)

    def _expand(self, node: Node) -> None:
        op = node.op
        if op.block.owner is not None:
            if op.block.owner.op is None:
                raise ValueError(f"'{op.name}' lies in a loop or branch that is still being built, or failed to build")
            self._node(op.block.owner.op)
        for control in op.control_inputs:
            self._wait(node, self._run(control))
        if node.variable is not None or op.definition.role is Role.INITIALIZATION_TEST:
            return
        if isinstance(op.construct, Loop):
            self._keep(self._value(op.construct.predicate, None), op.construct.test)
            return
        if isinstance(op.construct, Branch):
            self._need_forward_branch(op.construct)
        targets = op.definition.spec.refs
        for position, tensor in enumerate(op.inputs):
            self._wait(node, self._value(tensor, None if position in targets else op))

    def _need_forward_branch(self, gradient: Branch) -> None:
        """In a loop, work that only one arm of a gradient uses is taped, and needs a forward arm to move into."""
        for residuals in (arm.residuals for arm in gradient.blocks):
            if residuals is not None and residuals.adopts:
                (forward,) = residuals.forward
                if forward.enclosing_loop() is not gradient.parent.enclosing_loop():
                    self._node(forward.owner.op)

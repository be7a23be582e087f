"""Writing out the needed ops, in order, as steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from eddyflow.graph import Block, Branch, Graph, Loop, Operation, Role, Tensor, as_dtype
from eddyflow.ops.core.basic import SameValue
from eddyflow.plan.after import delay_steps
from eddyflow.plan.editing import Editor, list_of
from eddyflow.plan.mistakes import warn_of_idle_assigns
from eddyflow.plan.order import is_reordered, order
from eddyflow.plan.prune import Needs, Node
from eddyflow.plan.sink import sink
from eddyflow.plan.steps import NOTHING, Apply, Arm, BranchStep, IsSet, LoopStep, Plan, Read, Record, Step, Write


def make_plan(graph: Graph, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> Plan:
    needs = Needs(fetches, set(feeds))
    for node in needs.nodes.values():
        if node.op.definition.is_fed and not node.op.inputs:
            node.op.definition.kernel(node.op)  # Raises: it must be fed, even for a branch that is not taken.
    warn_of_idle_assigns(graph, needs)
    reordered = delay_steps(graph, needs) or (graph.edits > 0 and is_reordered(needs.nodes))
    sink(needs.nodes, reordered)
    return _Emitter(needs, order(needs.nodes, reordered)).plan(graph.root, fetches, feeds)


@dataclass(eq=False)
class _ArmScope:
    """An arm of a branch, while its steps are written and afterwards."""

    parent: _ArmScope | None
    steps: list[Step] = field(default_factory=list)
    branch: BranchStep | None = None  # Set once both arms are written.
    received: dict[int, int] = field(default_factory=dict)  # By a slot of an earlier arm: its value here.

    def outermost_written_branch(self) -> BranchStep:
        if self.parent is not None and self.parent.branch is not None:
            return self.parent.outermost_written_branch()
        assert self.branch is not None
        return self.branch


class _Emitter:
    def __init__(self, needs: Needs, by_block: dict[Block, list[Node]]) -> None:
        self.needs, self.by_block = needs, by_block
        self.result = Plan(tensors=[None])  # type: ignore[list-item]
        self.slots: dict[Any, int] = {}  # By tensor, or by (op, variable) for a read.
        self.taped: dict[Block, list[Tensor]] = defaultdict(list)
        self.scope: _ArmScope | None = None
        self.scopes: dict[int, _ArmScope] = {}  # By slot: the arm that sets it.
        self.branch_tapes: dict[int, int] = {}  # By slot: the tape that takes it out of its arm.
        sunk = [node for node in needs.nodes.values() if node.block is not node.op.block]
        moved = {items: node.block for node in sunk for items in node.tapes}
        for tapes in needs.tapes.values():
            tapes.sort(key=lambda items: items.op._id)
            for items in tapes:
                block: Any = moved.get(items, items.op.inputs[0].op.block)
                # The last test of a loop starts no iteration, so it is not recorded.
                self.taped[block.owner.body if isinstance(block.owner, Loop) else block].append(items)

    def plan(self, root: Block, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> Plan:
        plan = self.result
        plan.feeds = tuple(self.new(tensor) for tensor in feeds)
        self.slots.update(zip(feeds, plan.feeds))
        plan.steps = self.steps(root, [])
        plan.results = tuple(self.fetched(fetch, plan.steps) for fetch in fetches)
        plan.moved = [n.op for n in self.needs.nodes.values() if n.block is not n.op.block and n.variable is None]
        return plan

    def new(self, like: Tensor) -> int:
        self.result.tensors.append(like)
        slot = len(self.result.tensors) - 1
        if self.scope is not None:
            self.scopes[slot] = self.scope
        return slot

    def define(self, tensor: Tensor) -> int:
        """A slot for an op's output. If that output is fed, its users keep the fed value."""
        slot = self.new(tensor)
        self.slots.setdefault(tensor, slot)
        return slot

    def slot(self, tensor: Tensor, reader: Operation | None = None) -> int:
        if tensor.op.definition.role is Role.VALUE_READ and tensor not in self.needs.fed:
            tensor, reader = tensor.op.inputs[0], tensor.op.attrs["reader"]
        if tensor.is_live:
            fed = self.needs.fed_as(tensor)
            return self.received(self.slots[(reader, tensor.variable_op) if fed is None else fed])
        return self.received(self.slots[tensor])

    def received(self, slot: int) -> int:
        """Work that moved into an arm reaches that arm's gradient on a tape of the branch."""
        home = self.scopes.get(slot)
        if home is None or home.branch is None or slot in self.result.constants:
            return slot
        assert self.scope is not None
        editor = Editor(self.result, home.branch.op)
        if slot not in self.branch_tapes:
            tape = self.branch_tapes[slot] = editor.slot(list_of(editor.type_of(slot)))
            home.steps.append(Record(home.branch.op, (slot,), (), tape))
            home.outermost_written_branch().tapes += (tape,)
        if slot not in self.scope.received:
            value = editor.get(self.scope.steps, self.branch_tapes[slot], editor.constant(0), taped=True)
            self.scope.received[slot] = value
        return self.scope.received[slot]

    def read(self, op: Operation, cell: Operation, like: Tensor, steps: list[Step]) -> int:
        steps.append(Read(op, (), (self.new(like),), cell))
        return steps[-1].outputs[0]

    def fetched(self, fetch: Tensor | Operation, steps: list[Step]) -> int:
        if isinstance(fetch, Operation):
            return NOTHING
        if fetch.is_live and self.needs.fed_as(fetch) is None:
            return self.read(fetch.op, fetch.variable_op, fetch, steps)  # At the end of the run.
        return self.slot(fetch)

    def steps(self, block: Block, steps: list[Step]) -> list[Step]:
        for node in self.by_block[block]:
            op = node.op
            if node.variable is not None:
                self.slots[op, node.variable] = self.read(op, node.variable, node.variable.outputs[0], steps)
            elif isinstance(op.construct, Loop):
                steps.append(self.loop(op, op.construct))
            elif isinstance(op.construct, Branch):
                steps.append(self.branch(op, op.construct))
            else:
                self.plain(op, steps)
        for items in self.taped[block]:
            steps.append(Record(items.op, (self.slot(items.op.inputs[0]),), (), self.slots[items]))
        return steps

    def plain(self, op: Operation, steps: list[Step]) -> None:
        definition = op.definition
        if op.definition.role is Role.CONSTANT:
            self.result.constants[self.define(op.outputs[0])] = op.attrs["value"]
        elif type(definition).kernel is SameValue.kernel and not definition.effect:
            self.slots.setdefault(op.outputs[0], self.slot(op.inputs[0], op))
        elif op.definition.role is Role.INITIALIZATION_TEST:
            steps.append(IsSet(op, (), (self.define(op.outputs[0]),), op.inputs[0].variable_op))
        elif op.definition.role is not Role.GROUP:
            self.apply(op, steps)

    def apply(self, op: Operation, steps: list[Step]) -> None:
        """A kernel, between the reads and the writes of what it updates."""
        definition = op.definition
        inputs, written = [], []
        if definition.has_state:
            state = definition.initial_state(op)
            like = Tensor(op, -1, as_dtype(state.dtype))
            like.dims = state.shape
            inputs.append(self.read(op, op, like, steps))
            written.append((op, self.new(like)))
        for position, tensor in enumerate(op.inputs):
            if position not in definition.spec.refs:
                inputs.append(self.slot(tensor, op))
                continue
            cell = tensor.variable_op
            inputs.append(self.read(op, cell, cell.outputs[0], steps) if definition.reads_variables else NOTHING)
            gives_it = not written and op.outputs and op.outputs[0].dtype._is_ref_dtype
            written.append((cell, self.define(op.outputs[0]) if gives_it else self.new(cell.outputs[0])))
        others = [self.define(output) for output in op.outputs if not (written and output.dtype._is_ref_dtype)]
        steps.append(Apply(op, tuple(inputs), tuple([slot for _, slot in written] + others)))
        steps += [Write(op, (slot,), (), cell) for cell, slot in written]

    def loop(self, op: Operation, loop: Loop) -> LoopStep:
        kept = sorted(self.needs.outputs[loop])
        starts = tuple(self.slot(op.inputs[k], op) for k in kept)
        params = tuple(self.define(loop.params[k]) for k in kept)
        index, tapes = self.define(loop.index), tuple(map(self.define, self.needs.tapes[loop]))
        test = Arm(self.steps(loop.test, []), (self.slot(loop.predicate),))
        body = Arm(self.steps(loop.body, []), tuple(self.slot(loop.body.results[k]) for k in kept))
        outputs = tuple(self.define(op.outputs[k]) for k in kept)
        return LoopStep(op, starts, outputs, params, index, self.define(op.outputs[-1]), test, body, tapes)

    def branch(self, op: Operation, branch: Branch) -> BranchStep:
        kept = sorted(self.needs.outputs[branch])
        tapes = tuple(map(self.define, self.needs.tapes[branch]))
        outer, scopes, arms = self.scope, [], []
        for block in branch.blocks:
            self.scope = scope = _ArmScope(outer)
            scopes.append(scope)
            arms.append(Arm(self.steps(block, scope.steps), tuple(self.slot(block.results[k]) for k in kept)))
        self.scope = outer
        outputs = tuple(self.define(op.outputs[k]) for k in kept)
        step = BranchStep(op, (self.slot(op.inputs[0], op),), outputs, (arms[0], arms[1]), tapes)
        for scope in scopes:
            scope.branch = step
        return step

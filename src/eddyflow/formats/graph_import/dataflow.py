"""Switch and Merge nodes as While and If.

A node's guard is the set of conditions under which it runs: its inputs' guards, and one more after a Switch. Nodes
are built in the branch that their guard names. An If stays open for more of them until something outside needs it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from eddyflow.formats import limits
from eddyflow.formats.graph_import.frames import Frame
from eddyflow.formats.graph_import.source import Node, Ref
from eddyflow.graph import Block, Operation, Tensor, dtypes, shapes
from eddyflow.ops import constant
from eddyflow.ops.core.control import BranchBuilder, LoopBuilder

if TYPE_CHECKING:
    from eddyflow.formats.graph_import.builder import Builder

Condition = tuple[Ref, bool]  # A predicate and the value that it must have.
Guard = frozenset[Condition]
Path = tuple[Condition, ...]  # A guard in the order in which its branches nest.
ALWAYS: Guard = frozenset()


@dataclass(eq=False)
class _OpenIf:
    builder: BranchBuilder
    path: Path
    predicate: Ref
    results: tuple[list[Tensor], list[Tensor]] = field(default_factory=lambda: ([], []))
    merges: list[tuple[Node, slice, list[Operation]]] = field(default_factory=list)


class Region:
    """Builds the members of one frame. In a loop, `block` is its test and `body` is where its condition holds."""

    def __init__(
        self, builder: Builder, frame: Frame, block: Block, body: Block | None = None, loop_condition: Ref | None = None
    ) -> None:
        self.builder, self.graph, self.frame = builder, builder.graph, frame
        self.block, self.body, self.loop_condition = block, body, loop_condition
        self.guards: dict[str, Guard] = {}
        self.switches: dict[str, Ref] = {}
        self.ranks: dict[Any, int] = {loop_condition: -1}
        self.open: dict[tuple[Path, Ref], _OpenIf] = {}
        self.arms: dict[Block, tuple[_OpenIf, Path]] = {}
        self.merging: dict[str, _OpenIf] = {}  # The Merges that wait for their If to be finished.

    def build(self, done: Iterable[Node] = ()) -> None:
        skipped = set(done)
        for member in self.builder.frames.in_order(self.frame):
            if member in skipped:
                continue
            is_merge = isinstance(member, Node) and member.type == "Merge"
            if self.merging and (not is_merge or any(name in self.merging for name in member.sources)):
                self._finish_all(list(self.merging.values()))
            if isinstance(member, Frame):
                self._loop(member)
            else:
                self._node(member)
        self._finish_all(list(self.open.values()))

    # Guards

    def _guard(self, ref: Ref) -> Guard:
        guard = self.guards.get(ref[0], ALWAYS)
        return guard | {(self.switches[ref[0]], ref[1] == 1)} if ref[0] in self.switches and ref[1] >= 0 else guard

    def _joint_guard(self, nodes: Iterable[Node]) -> Guard:
        guard = ALWAYS
        for node in nodes:
            for ref in (*node.inputs, *((name, -1) for name in node.controls)):
                more = self._guard(ref)
                guard = more if guard <= more else guard | more
        return guard

    def _path(self, guard: Guard) -> Path:
        if len(guard) > limits.BLOCK_DEPTH:
            raise ValueError(f"its branches nest deeper than the limit of {limits.BLOCK_DEPTH}")
        return tuple(sorted(guard, key=lambda condition: (self.ranks[condition[0]], condition[1])))

    def _predicate(self, switch: Node) -> tuple[Ref, list[str]]:
        """A Switch's predicate, looking through the Identity that `tf.cond` adds, and that one's control inputs."""
        ref, source = switch.inputs[1], self.builder.source
        node = source.nodes.get(ref[0])
        if node is None or node.type != "Identity" or ref in self.builder.mapped or len(node.inputs) != 1:
            return ref, []
        if any(user.type != "Switch" for user in source.consumers[node.name]):
            return ref, []
        return node.inputs[0], node.controls

    # Blocks

    def _leave(self, path: Path, sources: Iterable[Operation]) -> None:
        """Finish every open If that holds one of `sources` but is not on `path`."""
        if self.open:
            for op in sources:
                for block in op.block.chain():
                    if block in self.arms and self.arms[block][1] != path[: len(self.arms[block][1])]:
                        self._finish(self.arms[block][0])

    def _block(self, path: Path, sources: Iterable[Operation] = ()) -> Block:
        """The block in which to build something that needs `sources`."""
        self._leave(path, sources)
        for depth, (predicate, _) in enumerate(path):
            self._leave(path[:depth], [self.builder.value(predicate).op])
        block = self.block
        for depth, (predicate, taken) in enumerate(path):
            if predicate != self.loop_condition:
                block = self._if(path[:depth], predicate, block).builder.branch.blocks[not taken]
            elif taken and self.body is not None:
                block = self.body
            else:
                raise ValueError("it lies between a loop's Switch and its Exit")
        return block

    def _if(self, path: Path, predicate: Ref, parent: Block) -> _OpenIf:
        if (path, predicate) not in self.open:
            value = self.builder.value(predicate)
            if value.dtype.base_dtype is not dtypes.bool or not shapes.compatible(value.dims, ()):
                raise ValueError(f"the predicate '{value.name}' is not one bool")
            with self.graph.inside(parent):
                builder = BranchBuilder(self.graph, self.graph.unique_name(f"{value.op.name}/If"))
            builder.branch.fetchable = True
            entry = self.open[path, predicate] = _OpenIf(builder, path, predicate)
            for block, taken in zip(builder.branch.blocks, (True, False)):
                self.arms[block] = entry, (*path, (predicate, taken))
        return self.open[path, predicate]

    def _finish_all(self, entries: list[_OpenIf]) -> None:
        for entry in entries:
            if self.open.get((entry.path, entry.predicate)) is entry:
                self._finish(entry)

    def _finish(self, entry: _OpenIf) -> Operation:
        branch = entry.builder.branch
        self._finish_all([inner for inner in self.open.values() if inner.builder.branch.parent in branch.blocks])
        del self.open[entry.path, entry.predicate]
        for block in branch.blocks:
            del self.arms[block]
        with self.graph.inside(branch.parent):
            op = entry.builder.finish(self.builder.value(entry.predicate), *entry.results)
            for node, place, controls in entry.merges:
                del self.merging[node.name]
                with self.builder.at(node, controls):
                    self.builder.named(node, op.outputs[place])
        return op

    # Nodes

    def _node(self, node: Node) -> None:
        builder = self.builder
        try:
            if node in builder.frames.faults:
                raise ValueError(builder.frames.faults[node])
            if node.type == "Merge":
                self._merge(node)
            else:
                self._plain(node)
        except (ValueError, IndexError, KeyError) as error:
            self.guards[node.name] = ALWAYS
            self.switches.pop(node.name, None)
            with self.graph.inside(self.block):
                builder.stand_in(node, str(error))

    def _plain(self, node: Node) -> None:
        builder, guard, controls = self.builder, self._joint_guard([node]), node.controls
        if node.type == "ControlTrigger":  # It runs whichever branches were taken.
            guard = frozenset(condition for condition in guard if condition[0] == self.loop_condition)
        if node.type == "Switch":
            predicate, more = self._predicate(node)
            self.switches[node.name], controls = predicate, controls + more
            self.ranks.setdefault(predicate, len(self.ranks))
        self.guards[node.name] = guard
        inputs, awaited = [builder.value(ref) for ref in node.inputs], builder.awaited(node.inputs, controls)
        block = self._block(self._path(guard), [*awaited, *(tensor.op for tensor in inputs)])
        with self.graph.inside(block), builder.at(node, awaited):
            if node.type == "Switch":
                builder.bypass(node, [inputs[0]] * 2)
            else:
                builder.add(node, inputs)

    def _merge(self, node: Node) -> None:
        builder = self.builder
        guard = self.guards[node.name] = frozenset.intersection(*map(self._guard, node.inputs or [("", 0)]))
        if len({builder.value(ref).dtype.base_dtype for ref in node.inputs}) != 1:
            raise ValueError("its inputs must have one type")
        numbered = (node.name, 1) in builder.source.asked or any(index for index, _, _ in builder.source.uses(node))
        awaited, path = builder.awaited([], node.controls), self._path(guard)
        self._leave(path, awaited)
        choice = self._choose(node, range(len(node.inputs)), guard, numbered)
        if isinstance(choice, _OpenIf):
            count = len(choice.results[0])
            choice.merges.append((node, slice(count - 1 - numbered, count), awaited))
            self.merging[node.name] = choice
        else:
            with self.graph.inside(self._block(path, [tensor.op for tensor in choice])), builder.at(node, awaited):
                builder.named(node, choice)

    def _choose(self, node: Node, positions: Iterable[int], guard: Guard, numbered: bool) -> _OpenIf | list[Tensor]:
        """Which input of a Merge has a value where `guard` holds: its tensors, or an If whose last results they are."""
        path = self._path(guard)
        rest = {position: self._guard(node.inputs[position]) - guard for position in positions}
        shared = frozenset.intersection(*rest.values())
        first = min(rest, key=lambda position: len(rest[position]))
        splits = [predicate for predicate, _ in self._path(frozenset.union(*rest.values()) - shared)]
        if rest[first] == shared:
            ref = node.inputs[first]
            sources = [self.builder.value(ref).op, *self.builder.awaited([ref], [])]
            with self.graph.inside(self._block(path, sources)), self.builder.at(node):
                return [self.graph.visible(self.builder.ready(ref))] + ([constant(first)] if numbered else [])
        arms = []
        for taken in (True, False):
            alive = [position for position, more in rest.items() if (splits[0], not taken) not in more]
            choice = self._choose(node, alive, guard | {(splits[0], taken)}, numbered)
            arms.append(self._finish(choice).outputs[-1 - numbered :] if isinstance(choice, _OpenIf) else choice)
        for taken, tensors in zip((True, False), arms):
            self._leave((*path, (splits[0], taken)), [tensor.op for tensor in tensors])
        self._leave(path, [self.builder.value(splits[0]).op])
        entry = self._if(path, splits[0], self._block(path))
        for results, tensors in zip(entry.results, arms):
            results += tensors
        return entry

    # Loops

    def _loop(self, frame: Frame) -> None:
        builder, enters = self.builder, frame.nodes("Enter")
        guard = self._joint_guard(enters)
        try:
            sources = [
                op
                for node in enters
                for op in (*builder.awaited(node.inputs, node.controls), builder.value(node.inputs[0]).op)
            ]
            loop = _Loop(builder, frame)
            with self.graph.inside(self._block(self._path(guard), sources)):
                loop.build()
        except (ValueError, IndexError, KeyError) as error:
            guard = ALWAYS
            with self.graph.inside(self.block):
                for node in frame.all_nodes():
                    if builder.names[node.name] not in self.graph._nodes_by_name:
                        builder.stand_in(node, f"its loop has a form that we do not know ({error})")
        self.guards.update({node.name: guard for node in frame.nodes("Exit")})


class _Loop:
    """One frame as a While. Each Merge with a NextIteration is a carry."""

    def __init__(self, builder: Builder, frame: Frame) -> None:
        self.builder, self.graph, self.frame, self.nodes = builder, builder.graph, frame, builder.source.nodes
        conditions = frame.nodes("LoopCond")
        if len(conditions) != 1:
            raise ValueError(f"it has {len(conditions)} LoopCond nodes")
        self.condition: Ref = conditions[0].name, 0
        self.carries: dict[Node, tuple[Ref, Ref]] = {}  # By Merge: its first value and its next one.
        for merge in frame.nodes("Merge"):
            by_type = {self.nodes[ref[0]].type: ref for ref in merge.inputs}
            if "NextIteration" in by_type:
                self.carries[merge] = by_type["Enter"], by_type["NextIteration"]
        self.exits = {node: self._carry_behind(node.inputs[0], 0) for node in frame.nodes("Exit")}

    def _carry_behind(self, ref: Ref, side: int) -> Node:
        """The Merge whose value comes out of that side of its Switch and arrives at `ref` unchanged."""
        node = self.nodes[ref[0]]
        while node.type in ("Identity", "RefIdentity", "NextIteration"):
            ref = node.inputs[0]
            node = self.nodes[ref[0]]
        merge = self.nodes[node.inputs[0][0]] if node.type == "Switch" and ref[1] == side else None
        if merge not in self.carries or node.inputs[1] != self.condition:
            raise ValueError(f"'{node.name}' does not pass on a loop variable")
        return merge

    def _between(self, exit: Node) -> list[Node]:
        """The Identity nodes before an Exit."""
        found, node = [], self.nodes[exit.inputs[0][0]]
        while node.type != "Switch":
            found.append(node)
            node = self.nodes[node.inputs[0][0]]
        return found

    def build(self) -> None:
        builder, graph = self.builder, self.graph
        for node in self.frame.nodes("Enter"):
            with builder.at(node, builder.awaited(node.inputs, node.controls)):
                builder.bypass(node, [graph.visible(builder.value(node.inputs[0]))])
        starts = {merge: builder.ready(first) for merge, (first, _) in self.carries.items()}
        name = graph.unique_name(builder.names[self.condition[0]].rpartition("/")[0] or "while")
        outputs = None
        while outputs is None:
            loop = LoopBuilder(graph, name)
            try:
                outputs = self._trace(loop, starts)
            finally:
                if outputs is None:
                    graph.discard(loop.loop.body)
                    graph.discard(loop.loop.test)
        for node, merge in self.exits.items():
            for between in self._between(node):
                if builder.names[between.name] not in graph._nodes_by_name:
                    builder.named(between, [outputs[merge]])
            with builder.at(node, builder.awaited([], node.controls)):
                (builder.bypass if outputs[merge].is_live else builder.named)(node, [outputs[merge]])

    def _trace(self, loop: LoopBuilder, starts: dict[Node, Tensor]) -> dict[Node, Tensor] | None:
        """The carries' last values; or None if one changes its shape, in which case the next trace knows that."""
        builder, known = self.builder, self.builder.carry_dims
        params = {}
        for merge, start in starts.items():
            if merge.passes_handle and start.variable_op is not None:
                if self._carry_behind(self.carries[merge][1], 1) is not merge:
                    raise ValueError(f"'{merge.name}' stands for different variables in turn")
                value = start.variable_op.outputs[0]
            else:
                with self.graph.name_scope(builder.exact_name(merge)):
                    value = params[merge] = loop.carry(start, shapes.widen(known.get(merge, start.dims), start.dims))
            with loop.test(), builder.at(merge, builder.awaited([], merge.controls)):
                builder.bypass(merge, [value])
        done = [*self.frame.nodes("Enter"), *starts, *self.exits, *(n for e in self.exits for n in self._between(e))]
        Region(builder, self.frame, loop.loop.test, loop.loop.body, self.condition).build(done)
        with loop.body():
            results = [builder.ready(self.carries[merge][1]) for merge in params]
        if any(result.dtype.base_dtype is not param.dtype for param, result in zip(params.values(), results)):
            raise ValueError("a loop variable changes its type")
        known.update({merge: shapes.widen(params[merge].dims, result.dims) for merge, result in zip(params, results)})
        if any(known[merge] != param.dims for merge, param in params.items()):
            return None
        outputs = dict(zip(params, loop.finish(builder.value(self.condition), results)))
        return {
            merge: outputs.get(merge) if merge in outputs else start.variable_op.outputs[0]  # type: ignore[misc]
            for merge, start in starts.items()
        }

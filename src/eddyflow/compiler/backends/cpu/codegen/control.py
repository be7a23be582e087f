"""The code for regions, branches and loops, and for a whole plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.codegen.buffers import Buffer, Dying, Unit, is_by_value, known_bytes
from eddyflow.compiler.backends.cpu.codegen.kernel_calls import SHARED_PARAMETERS
from eddyflow.compiler.backends.cpu.codegen.llvm_text import NULL, Index, Module, Reg, word
from eddyflow.compiler.backends.cpu.codegen.nodes import Nodes
from eddyflow.compiler.backends.cpu.cost_model import MAX_WORK_WITH_GIL, MIN_SHARED_WORK
from eddyflow.compiler.backends.cpu.dependence import in_place_chain, is_parallel
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion
from eddyflow.compiler.backends.cpu.liveness import has_buffer
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.backends.cpu.runtime.profiler import Marker, Sampler
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.builder import as_size
from eddyflow.compiler.ir.nodes import If, Node, Program, Region, Resize, While, WriteVariable
from eddyflow.compiler.ir.values import I64, REF, Value

_POLL_WORK = 2**20  # Cycles between looks at the clock.
_UNBOUNDED_WORK = 2**17  # What an iteration is charged if its work is not known.
_MAX_OPTIMIZED_NODES = 60  # Outside loops. LLVM's time grows faster than the length of a function.
_MAX_WRITES = 8  # An optimizer's step has one for each of its slots.


def _writes_after(nodes: Sequence[Node], at: int) -> list[WriteVariable]:
    writes = []
    for node in nodes[at + 1 : at + 1 + _MAX_WRITES]:
        if not isinstance(node, WriteVariable):
            break
        writes.append(node)
    return writes


class Function(Nodes):
    budget: Any = None  # Where the work left until the next poll is kept.

    def __init__(self, unit: Unit, caller: Function | None, keeps_loops: bool = True) -> None:
        """Unless it `keeps_loops`, each loop becomes a function of its own."""
        super().__init__(unit, caller)
        self.keeps_loops = keeps_loops
        self._unchecked_work = 0
        self.marker = Sampler.active and Marker(Sampler.active, self)

    def region(self, region: Region, owned: Dying, kept: Sequence[Value] = ()) -> Dying:
        """Write a region's nodes. It frees the `owned` buffers, but returns those that its results or `kept` need."""
        last = {**self.liveness.last_uses(region), **dict.fromkeys(kept)}
        self._release({value: owned.pop(value) for value in list(owned) if value not in last})
        nodes = [node for node in region.nodes if self.liveness.runs(node)]
        for at, node in enumerate(nodes):
            writes = _writes_after(nodes, at)
            dying = {
                value: owned.pop(value)
                for value in self.liveness.touches(node)
                if last[value] is node and value in owned
            }
            if self.marker:
                kernel = self.fusion.kernels.get(node)
                self.marker.at(kernel.product if kernel and kernel.product else node)
            if isinstance(node, If):
                self._if(node, dying)
            elif isinstance(node, While):
                self._while(node, dying)
            else:
                self.node(node, dying, writes)
            for out in self.fusion.results(node):
                if out in self.buffers:
                    (owned if out in last else dying)[out] = self.buffers[out]
            self._release(dying)
            if not self.loops and not self.is_worker:
                self._checkpoint(node, may_stop=not writes)
        return owned

    def _checkpoint(self, node: Node, may_stop: bool) -> None:
        """Between large kernels, a run notices its timeout and the closing of its session.

        It may not stop ahead of a write, whose value may be in the variable's memory already.
        """
        self._unchecked_work += self.liveness.work(node) if self.liveness.is_bounded(node) else _UNBOUNDED_WORK
        if may_stop and self._unchecked_work >= _POLL_WORK:
            self._unchecked_work = 0
            self.require(self.code.call("i1", "ef_checkpoint", self.run))

    def _release(self, buffers: Dying) -> None:
        for buffer in buffers.values():
            self.release(buffer)

    def _place(self, value: Value) -> Buffer:
        """Where a carry or a branch's result arrives."""
        return self.on_stack(known_bytes(value)) if is_by_value(value) else Buffer(NULL, self.new_slot())

    def _transfer(self, values: Sequence[Value], places: dict[int, Buffer], owned: Dying) -> list[Reg]:
        """Move values to their places, all at once. Returns what else they consist of: a scalar, or an address."""
        code, passed, copies = self.code, [], []
        moves: list[tuple[Any, Any]] = []
        targets = {place.pointer for place in places.values() if place.on_stack}
        for position, value in enumerate(values):
            place = places.get(position)
            if place is None:
                passed.append(self.scalar(value))
            elif not place.on_stack:
                held = self.hold(value, owned)
                passed.append(held.pointer)
                if place.slot != held.slot:
                    moves.append((place.slot, held.slot))
            elif self.pointer(value) not in (place.pointer, NULL):
                source, size = self.pointer(value), known_bytes(value)
                if self.buffer(value).pointer in targets:
                    source = code.stack(size)
                    code.copy(source, self.pointer(value), size)
                copies.append((place.pointer, source, size))
        for copy in copies:
            code.copy(*copy)
        references = [code.load("ptr", source) for _, source in moves]
        for _, source in moves:
            code.store(NULL, source)
        self._release(owned)
        for (target, _), reference in zip(moves, references):
            code.store(reference, target)
        return passed

    def _arrive(self, values: Sequence[Value], places: dict[int, Buffer], passed: Sequence[Reg]) -> None:
        remaining = iter(passed)
        for position, value in enumerate(values):
            place = places.get(position)
            if place is None:
                self.scalars[value] = next(remaining)
            else:
                self.buffers[value] = replace(place, pointer=place.pointer if place.on_stack else next(remaining))

    def _if(self, node: If, dying: Dying) -> None:
        code = self.code
        places = {position: self._place(out) for position, out in enumerate(node.outs) if has_buffer(out)}
        labels, done, ends = [code.label(), code.label()], code.label(), []
        code.branch(self.scalar(node.predicate), *labels)
        in_use = self.in_use
        for label, arm in zip(labels, node.regions):
            code.start(label)
            self.in_use = set(in_use)
            ends.append((self._transfer(arm.results, places, self.region(arm, dict(dying))), code.block))
            code.jump(done)
        self.in_use = in_use - {buffer.pointer for buffer in dying.values()}
        dying.clear()
        code.start(done)
        (first, a), (second, b) = ends
        self._arrive(node.outs, places, [code.phi((x, a), (y, b)) for x, y in zip(first, second)])

    def _while(self, node: While, dying: Dying) -> None:
        liveness, body = self.liveness, node.body
        params, starts = [carry.param for carry in node.carries], [carry.init for carry in node.carries]
        inner = {value for region in node.regions for each in region.nodes for value in liveness.touches(each)}
        inner.update(liveness.owners(body.results))
        given = {value: dying.pop(value) for value in list(dying) if value not in inner}
        shared = not self.is_worker and liveness.work(node) >= MIN_SHARED_WORK and is_parallel(node, liveness)
        places = {position: self._place(param) for position, param in enumerate(params) if has_buffer(param)}
        passed = self._transfer(starts, places, given)
        # A carry that only this loop's own updates touch is made unique once, and not checked again.
        self._arrive(params, places, passed)
        steady = set()
        for position, place in places.items():
            if place.on_stack or not params[position].shape:
                continue
            chain = in_place_chain(node, node.carries[position], liveness)
            if chain is not None:
                self.buffers[params[position]] = self.own(self.buffers[params[position]], starts[position])
                place.unique = True
                if not any(isinstance(link, Resize) for link in chain):
                    steady.add(position)
        first = [
            self.scalar(param) if position not in places else self.pointer(param)
            for position, param in enumerate(params)
            if position not in places or not places[position].on_stack
        ]
        if shared:
            count, last = self._share(node), first
        else:
            count, last = (self._iterate if self.keeps_loops else self._iterate_apart)(node, places, first, steady)
        self.scalars[node.count] = count
        self._arrive([carry.result for carry in node.carries], places, last)

    def _iterate(
        self,
        node: While,
        places: dict[int, Buffer],
        first: list[Reg],
        steady: set[int],
        span: tuple[Index, Index] | None = None,
    ) -> tuple[Reg, list[Reg]]:
        """Run all iterations, or a `span` of them. Returns their count, and the carries that are in registers."""
        code, liveness, (test, body) = self.code, self.liveness, (node.test, node.body)
        start, stop = span or (0, None if node.trips is None else self.scalar(node.trips).text)
        params = [carry.param for carry in node.carries]
        positions = [
            position for position in range(len(params)) if position not in places or not places[position].on_stack
        ]
        fixed = {at for at, position in enumerate(positions) if position in steady}
        origin, head, inside, leave = code.block, code.label(), code.label(), code.label()
        code.jump(head)
        code.start(head)
        (index, *phis), close = code.open_phis([word(start), *first], origin)
        current = [first[at] if at in fixed else phi for at, phi in enumerate(phis)]
        self.scalars[node.index] = index
        self._arrive(params, places, current)
        self.loops.append((node.name, word(code.add(index.text, self.size(as_size(node.offset))))))
        # The carries' own stack memory is not lent out, even while nothing is in it.
        self.reserved += (pinned := [place.pointer for place in places.values() if place.on_stack])
        carried = {params[position]: self.buffers[params[position]] for position in places}
        for_body = [*liveness.last_uses(body)]
        owned = self.region(test, {}, for_body)
        code.branch(self.scalar(test.results[0]) if stop is None else code.less(index.text, stop), inside, leave)
        code.start(inside)
        in_use = set(self.in_use)
        following = self._transfer(body.results, places, self.region(body, {**carried, **owned}))
        self._poll(node)
        close([code.op("i64", f"add nsw {index}, 1"), *following])
        code.jump(head)
        self.loops.pop()
        del self.reserved[len(self.reserved) - len(pinned) :]
        code.start(leave)
        self.in_use = in_use
        self._release(owned)
        return index, current

    def _iterate_apart(
        self, node: While, places: dict[int, Buffer], first: list[Reg], steady: set[int]
    ) -> tuple[Reg, list[Reg]]:
        code, callee, params = self.code, Function(self.unit, self), [carry.param for carry in node.carries]
        callee.source, own, copies = self.source, {}, []
        for value in self.liveness.touches(node):  # The loop may keep references to what it uses.
            self.buffer(value).unique &= self.buffer(value).on_stack
        for position, place in places.items():
            if place.slot is None:
                own[position] = callee._place(params[position])
                copies.append((own[position].pointer, callee.receive(place.pointer), known_bytes(params[position])))
                callee.code.copy(*copies[-1])
            else:
                own[position] = replace(place, slot=callee.receive(place.slot))
        count, last = callee._iterate(node, own, list(map(callee.receive, first)), steady)
        for inside, outside, size in copies:
            callee.code.copy(outside, inside, size)
        results = code.stack(8 + 8 * len(last))
        for position, result in enumerate([count, *last]):
            callee.code.store(result, callee.code.offset(callee.receive(results), "i64", position))
        callee.finish()
        function = code.module.define(SHARED_PARAMETERS, callee.code, optimize=True, attributes="noinline")
        status = code.op("i32", f"call i32 {function}({self.pass_operands(callee)}, i64 0, i64 0)")
        self._unwind_unless(code.binary("icmp eq", status, 0))
        count, *last = (code.load(each.type, code.offset(results, "i64", at)) for at, each in enumerate([count, *last]))
        return count, last

    def _unwind_unless(self, condition: Reg) -> None:
        """For a failure that another function has recorded."""
        following = self.code.label()
        self.code.branch(condition, following, "unwind", likely=True)
        self.code.start(following)

    def _poll(self, loop: While) -> None:
        """Long loops give Python a turn now and then. A countdown of work keeps that rare."""
        code, liveness = self.code, self.liveness
        if liveness.is_bounded(loop) and liveness.work(loop) < _POLL_WORK:
            return
        work = 0
        for node in (*loop.test.nodes, *loop.body.nodes):
            if liveness.is_bounded(node):
                work += liveness.work(node)
            elif not isinstance(node, While):  # An inner loop counts for itself.
                work += _UNBOUNDED_WORK
        if self.budget is None:
            self.budget = code.stack(8)
            code.prologue.append(f"store i64 {_POLL_WORK}, {self.budget}")
        left = code.binary("sub", code.load("i64", self.budget), min(work + 2, _POLL_WORK))

        def poll() -> list[Reg]:
            code.store(word(self.site(None)), code.offset(self.run, "i64", abi.POLLED_SITE))
            code.store(self.loops[0][1], code.offset(self.run, "i64", abi.POLLED_ITERATION))
            self.require(code.call("i1", "ef_poll", self.run, word(self.failure_rank)))
            return [word(_POLL_WORK)]

        code.store(code.unless(code.binary("icmp sgt", left, 0), poll, [left], rare=True)[0], self.budget)

    def _share(self, node: While) -> Reg:
        """Iterations that cannot see each other become a function over a range, for threads. Returns their count."""
        assert node.trips is not None
        code, worker = self.code, Function(self.unit, self)
        params = [carry.param for carry in node.carries]
        # Each carry is one buffer, updated in place, which the worker neither owns nor frees.
        places = {
            position: Buffer(worker.pointer(param), on_stack=True, unique=True) for position, param in enumerate(params)
        }
        worker.source, worker.is_worker = self.source, True
        worker.require(worker.code.call("i1", "ef_poll", worker.run, word(worker.failure_rank)))
        worker._iterate(node, places, [], set(), ("%first", "%last"))
        worker.finish()
        function = code.module.define(SHARED_PARAMETERS, worker.code, optimize=True, attributes="noinline")
        trips = self.scalar(node.trips)
        each = max(sum(map(self.liveness.work, node.body.nodes)), 1)
        most = code.divide(trips.text, -(-MIN_SHARED_WORK // 2 // each))
        self.in_parallel(function, self.pass_operands(worker), trips.text, most, is_loop=True)
        failed = code.load("i64", code.offset(self.run, "i64", abi.FAILED_ORDER))
        self._unwind_unless(code.binary("icmp eq", failed, abi.NO_FAILURE))
        self.unit.threaded[node] = min(cost_model.trips(node), node.trips.hi)
        return trips

    def entry(self, root: Program) -> None:
        code = self.code
        places = (code.offset(self.run, "i64", position) for position in range(abi.ARGUMENTS, 2**31))

        def array_data() -> Reg:
            return code.load("ptr", code.offset(code.load("ptr", next(places)), "i8", abi.ARRAY_DATA))

        for param in root.params:
            if param.dtype == REF:
                self.buffers[param] = Buffer(NULL, next(places))
            elif param.shape:
                self.buffers[param] = Buffer(array_data())
            else:
                is_size = param.dtype == I64 and param.lo >= 0  # A fed number could be negative.
                self.from_memory(param, next(places) if is_size else array_data())
        brief = (
            all(map(self.liveness.is_bounded, root.nodes))
            and sum(map(self.liveness.work, root.nodes)) < MAX_WORK_WITH_GIL
        )
        thread = None if brief else code.call("ptr", "PyEval_SaveThread")
        mode = code.call("i64", "ef_enter", self.run)
        owned = self.region(root, {})
        for value in filter(abi.is_preallocated, root.results):
            if value.shape:
                code.copy(array_data(), self.pointer(value), self.byte_count(value))
            else:
                code.store(self.to_memory(value), array_data())
        large = [value for value in root.results if not abi.is_preallocated(value)]
        held = [self.hold(value, owned) for value in large]
        self._release(owned)
        # A fetch shares its memory with nothing.
        held = [
            self.own(replace(buffer, unique=False), value) if value.shape else buffer
            for buffer, value in zip(held, large)
        ]
        for buffer, value in zip(held, large):
            self.move(next(places), buffer.slot)  # type: ignore[arg-type]
            for part in [buffer.pointer, *(word(self.size(size)) for size in value.shape)] if value.shape else ():
                code.store(part, next(places))

        def leave() -> None:
            if self.marker:
                self.marker.at(None)
            code.call("void", "ef_leave", mode)
            if thread is not None:
                code.call("void", "PyEval_RestoreThread", thread)

        self.finish(leave)


def write_module(fusion: Fusion, target: Target, threads: int) -> Unit:
    unit = Unit(Module(target), fusion, threads)
    # Straight-line code runs once, so the time to optimise it would never be won back.
    outside = sum(not node.region.in_loop and unit.liveness.runs(node) for node in fusion.root.all_nodes())
    optimize = outside <= _MAX_OPTIMIZED_NODES and any(isinstance(node, While) for node in fusion.root.all_nodes())
    main = Function(unit, None, keeps_loops=optimize)
    main.entry(fusion.root)
    unit.module.define("ptr %run", main.code, "entry", optimize, "" if optimize else "noinline optnone")
    return unit

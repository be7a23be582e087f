"""Rewriting a plan so that it holds the tapes of one segment of a loop at a time.

    y, tapes = forward(x)                 y, checkpoints = forward(x)
    g = backward(g, tapes)       =>       for each segment, last first:
                                              g = backward(g, replay(checkpoints[segment]))

Inner loops are rewritten first. Their checkpoints then go on the outer loop's tapes, which are recomputed in turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from eddyflow.plan.checkpointing.checkpoints import Checkpoints
from eddyflow.plan.checkpointing.flow import Reading, Route, TapeFlow
from eddyflow.plan.checkpointing.replay import Replay, is_logged
from eddyflow.plan.copying import Copier, needed_for, rotate
from eddyflow.plan.editing import INDEX, TRUTH, Editor, list_of
from eddyflow.plan.steps import Arm, BranchStep, LoopStep, Plan, Record, Step, Write, walk


def bound_tapes(plan: Plan, budget: int) -> None:
    """Short segments cost no more time than long ones, so a segment starts with an eighth of the budget at most."""
    list_bytes: dict[int, int | None] = {}
    for forward in reversed([step for step in walk(plan.steps) if isinstance(step, LoopStep) and step.tapes]):
        flow = TapeFlow(plan)
        if readings := flow.readings(forward):
            limit = budget // (4 * 2 ** len(flow.repeating_loops(readings[0].tape)))
            _rotate_inner_loops(plan, forward)
            _bound_loop(TapeFlow(plan), forward, readings, limit, list_bytes)


def _rotate_inner_loops(plan: Plan, construct: LoopStep | BranchStep) -> None:
    """Leave no effect in the test of an inner loop, whose last test could not hand on what it changed."""
    for arm in construct.arms:
        for step in list(arm.steps):
            if isinstance(step, (LoopStep, BranchStep)):
                _rotate_inner_loops(plan, step)
            if isinstance(step, LoopStep) and any(
                isinstance(inner, Write) or is_logged(inner) for inner in walk(step.test.steps)
            ):
                _replace(arm.steps, step, [*rotate(Editor(plan, step.op), step), step])


def _replace(steps: list[Step], old: Step, new: Sequence[Step]) -> None:
    at = steps.index(old)
    steps[at : at + 1] = new


def _bound_loop(
    flow: TapeFlow, forward: LoopStep, readings: list[Reading], limit: int, list_bytes: dict[int, int | None]
) -> None:
    editor = Editor(flow.plan, forward.op)
    tapes = list(dict.fromkeys(reading.tape for reading in readings))
    replay = Replay(editor, forward, tapes)
    checkpoints = Checkpoints(flow, forward, replay.saved, list_bytes)
    checkpoints.keep(tapes, limit)
    _replace(flow.siblings[forward], forward, checkpoints.steps)
    flow = TapeFlow(flow.plan)
    by_backward: dict[LoopStep, list[Reading]] = defaultdict(list)
    for reading in readings:
        by_backward[reading.backward].append(reading)
    needed = {slot: checkpoints.values.get(slot, slot) for slot in sorted(replay.inputs)}
    for backward, its_readings in by_backward.items():
        route = its_readings[0].route
        arrived = {slot: _send(editor, flow, value, route, backward) for slot, value in needed.items()}
        starts = _send(editor, flow, checkpoints.starts, route, backward)
        steps = _by_segments(Editor(flow.plan, backward.op), backward, its_readings, replay, arrived, starts)
        _replace(flow.siblings[backward], backward, steps)
    _remove_tapes(flow.plan, tapes)


def _send(editor: Editor, flow: TapeFlow, value: int, route: Route, reader: Step) -> int:
    """Get a value from beside a forward loop to `reader`, over outer tapes if need be, as `route` does."""
    return value if flow.is_visible(value, reader) else _follow(editor, flow, value, route)


def _follow(editor: Editor, flow: TapeFlow, value: int, route: Route) -> int:
    if route.record is None:
        return value
    assert route.inner and route.outer and route.get
    value = _follow(editor, flow, value, route.inner)
    tape = editor.slot(list_of(editor.type_of(value)))
    flow.owner[route.record.tape].tapes += (tape,)
    flow.siblings[route.record].append(Record(route.record.op, (value,), (), tape))
    steps: list[Step] = []
    arrived = editor.get(steps, _follow(editor, flow, tape, route.outer), route.get.inputs[1], taped=True)
    steps[0].op.inputs[1] = route.get.op.inputs[1]  # By which the outer loop's turn knows it for a reading.
    _replace(flow.siblings[route.get], route.get, [*steps, route.get])
    return arrived


def _by_segments(
    editor: Editor, backward: LoopStep, readings: list[Reading], replay: Replay, arrived: dict[int, int], starts: int
) -> list[Step]:
    """The steps that replace a gradient loop: that loop, after a replay, within a loop over the segments."""
    one, count = editor.constant(1), backward.test.steps[0].inputs[1]
    before: list[Step] = []
    segments = editor.arithmetic(before, "Sub", editor.size(before, starts), one)
    done, params = editor.slot(INDEX), tuple(map(editor.slot_like, backward.params))
    test: list[Step] = []
    more = editor.apply(test, "Less", [done, segments], TRUTH)

    body: list[Step] = []
    following = editor.arithmetic(body, "Sub", segments, done)
    segment = editor.arithmetic(body, "Sub", following, one)
    start, end = (editor.get(body, starts, index) for index in (segment, following))
    length = editor.arithmetic(body, "Sub", end, start)
    copier = Copier(editor, {**arrived, replay.segment: segment, replay.start: start, replay.length: length}, {})
    replayed = copier.steps(replay.steps)
    pages = {reading.get: copier.slots[replay.pages[reading.tape]] for reading in readings}
    body += needed_for(replayed, pages.values())
    body.append(_over_one_segment(editor, backward, pages, params, editor.arithmetic(body, "Sub", count, end), length))

    outer = LoopStep(
        backward.op,
        backward.inputs,
        backward.outputs,
        params,
        done,
        backward.count,
        Arm(test, (more,)),
        Arm(body, body[-1].outputs),
        (),
    )
    return before + _with_tapes_as_lists(editor, outer, backward, count)


def _over_one_segment(
    editor: Editor, backward: LoopStep, pages: dict[Step, int], starts: tuple[int, ...], done: int, length: int
) -> LoopStep:
    """The gradient loop's next `length` iterations after `done`. `pages` gives the tape for each reading step."""
    index = editor.slot(INDEX)
    test: list[Step] = []
    more = editor.apply(test, "Less", [index, length], TRUTH)
    body: list[Step] = []
    editor.arithmetic(body, "AddV2", done, index)
    body[0].outputs = (backward.index,)
    last = editor.arithmetic(body, "Sub", length, editor.constant(1))
    place = editor.arithmetic(body, "Sub", last, index)
    for get, page in pages.items():
        get.inputs = (page, place)
    return LoopStep(
        backward.op,
        starts,
        tuple(map(editor.slot_like, backward.outputs)),
        backward.params,
        index,
        editor.slot(INDEX),
        Arm(test, (more,)),
        Arm(body + backward.body.steps, backward.body.results),
        (),
    )


def _with_tapes_as_lists(editor: Editor, outer: LoopStep, backward: LoopStep, count: int) -> list[Step]:
    """A gradient loop tapes the rows of sparse gradients. Those of all segments go into one list."""
    if not backward.tapes:
        return [outer]
    steps: list[Step] = []
    cells = {tape: editor.variable(editor.type_of(tape)) for tape in backward.tapes}
    current = {cell: editor.new_list(steps, cell.outputs[0].element, count) for cell in cells.values()}
    for arm in _arms([outer]):
        for record in [step for step in arm.steps if isinstance(step, Record) and step.tape in cells]:
            puts: list[Step] = []
            editor.put(puts, cells[record.tape], record.inputs[0], backward.index)
            _replace(arm.steps, record, puts)
    copier = Copier(editor, {}, current, keep_slots=True)
    tape_of = {cell: tape for tape, cell in cells.items()}
    steps += copier.steps([outer])
    steps[-1].outputs = (*outer.outputs, *(tape_of[cell] for cell in copier.changed_by(outer)))
    return steps


def _arms(steps: Sequence[Step]) -> list[Arm]:
    return [arm for step in walk(steps) if isinstance(step, (LoopStep, BranchStep)) for arm in step.arms]


def _remove_tapes(plan: Plan, tapes: Sequence[int]) -> None:
    """Drop tapes that nothing reads any more, with the outer tapes and the reads that passed them on."""
    flow, pending = TapeFlow(plan), list(tapes)
    gone: set[Step] = set()
    while pending:
        slot = pending.pop()
        if slot in flow.owner:
            owner = flow.owner[slot]
            owner.tapes = tuple(tape for tape in owner.tapes if tape != slot)
            gone.add(flow.record[slot])
        for user in flow.users[slot]:
            gone.add(user)
            pending += [user.tape] if isinstance(user, Record) else user.outputs
    for steps in [plan.steps, *(arm.steps for arm in _arms(plan.steps))]:
        steps[:] = [step for step in steps if step not in gone]

"""`eddyflow.explain` and `eddyflow run --explain`: what a run will do, in what order, and what will be slow."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.api.sessions.call import converter, feedable, flatten_feeds
from eddyflow.graph import Graph, GraphKeys, Loop, Operation, Tensor, Value
from eddyflow.inspect.listing import Listing
from eddyflow.inspect.races import find_races
from eddyflow.inspect.targets import counted, listed, resolve, short_name, type_text
from eddyflow.plan import LoopStep, Plan, Write, walk
from eddyflow.plan.prune import Needs
from eddyflow.plan.signature import ArrayType, InputType, Varying, is_native
from eddyflow.runtime.backends import xla_backend
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.engine import Engine
from eddyflow.runtime.runner import Runner
from eddyflow.runtime.watching import WatchedRunner, Watcher, title

_COLUMN = 64  # Where the user's lines stand.
Notes = dict[Operation, list[str]]


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def explain(fetches: Any, feed_dict: Any = None) -> Explanation:
    """The plan for `Session.run(fetches, feed_dict)` as pseudo-code. Nothing runs.

    Placeholders need not be fed, but the shapes of their values make the remarks on native code more exact.
    """
    graph, targets = resolve(fetches)
    given = {feedable(graph, key): value for key, value in flatten_feeds(feed_dict or {}).items()}
    shapes = {tensor: _shape(tensor, converter(tensor)(value)) for tensor, value in given.items()}
    for op in sorted((node.op for node in Needs(targets, given).nodes.values()), key=lambda op: op._id):
        if op.definition.is_fed and not op.inputs:
            shapes[op.outputs[0]] = op.outputs[0].dims
    return Explanation(_explained(graph, targets, shapes))


class Explainer(Watcher):
    """Explains each kind of run, before the first of that kind."""

    def __init__(self) -> None:
        self._seen: set[Any] = set()

    @override
    def started(self, runner: WatchedRunner, context: RunContext, feeds: list[Value]) -> None:
        # By line and not by op, so that a graph that grows in a training loop is explained once.
        ops = [each if isinstance(each, Operation) else each.op for each in (*runner.fetches, *runner.feeds)]
        key = (len(runner.plan.tensors), *((op.type, op.origin) for op in ops))
        if key not in self._seen:
            self._seen.add(key)
            print(
                _initialisation(runner)
                or _explained(
                    runner.engine.graph, runner.fetches, dict(zip(runner.feeds, map(_shape, runner.feeds, feeds)))
                ),
                end="\n\n",
                file=sys.stderr,
            )


def _initialisation(runner: WatchedRunner) -> str | None:
    """One line is enough for a run of initializers."""
    variables = runner.engine.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    initializers = {getattr(each, "initializer", None) for each in variables}
    writers = {step.op for step in runner.plan.steps if isinstance(step, Write) and not step.cell.definition.has_state}
    if writers and not any(runner.plan.results) and writers <= initializers:
        return f"{runner.title}: initialises {counted(len(writers), 'variable')}"
    return None


def _shape(tensor: Tensor, value: Value) -> Any:
    return None if tensor.dtype.kind == "O" else np.shape(value)


def _explained(graph: Graph, fetches: Sequence[Tensor | Operation], shapes: dict[Tensor, Any]) -> str:
    engine, needs = Engine(graph, xla=xla_backend()), Needs(fetches, shapes)
    runner = Runner(engine, fetches, list(shapes))
    plan, notes = runner.plan, defaultdict[Operation, list[str]](list)
    if runner.offloaded is None:
        _note_loops(engine, runner, shapes, notes)
    footer = _note_races(needs, fetches, notes)
    if runner.offloaded is not None:
        from eddyflow.inspect import placement

        footer += placement.foreseen(runner, list(shapes.values()))
    fed = listed([f"{short_name(tensor)}: {type_text(tensor, shape)}" for tensor, shape in shapes.items()], 6)
    lines = [f"{title(fetches)}{' with ' * bool(fed)}{fed}"]
    moved = set(plan.moved)
    for row in Listing(plan).rows:
        indent = "  " * (row.depth + 1)
        lines.append(f"{indent + row.text:{_COLUMN}}  # {row.ops[-1].where}" if row.ops else indent + row.text)
        remarks = [] if moved.isdisjoint(row.ops) else ["moved into this branch, which alone uses it"]
        remarks += [note for op in row.ops for note in notes.pop(op, ())]
        lines += [f"{indent}  ^ {remark}" for remark in dict.fromkeys(remarks)]
    footer += [f"{op.name} ({op.where}): {note}" for op, left in notes.items() for note in dict.fromkeys(left)]
    return "\n".join([*lines, *footer, *_pruned(graph, needs)])


def _input_types(shapes: dict[Tensor, Any]) -> list[InputType]:
    """Unknown sizes on one axis are taken to be equal, as batch sizes are."""
    axes = sorted(
        {
            axis
            for tensor, shape in shapes.items()
            if is_native(tensor)
            for axis, size in enumerate(shape or ())
            if size is None
        }
    )
    return [
        ArrayType(
            tensor.dtype.numpy,
            tuple(Varying(axes.index(axis), True) if size is None else size for axis, size in enumerate(shape)),
        )
        if is_native(tensor) and shape is not None
        else None
        for tensor, shape in shapes.items()
    ]


def _note_loops(engine: Engine, runner: Runner, shapes: dict[Tensor, Any], notes: Notes) -> None:
    plan: Plan = runner.plan
    loops = [step.op for step in walk(plan.steps) if isinstance(step, LoopStep)]
    manners: dict[str, str] = {}
    if engine.mode == "interpret":
        otherwise = "interpreted, as EDDYFLOW_MODE says"
    elif not runner.overtaking.can_be_foreseen:
        otherwise = "interpreted, as ops of this run may wait for each other on a queue"
    elif loops:
        from eddyflow.inspect.native_notes import native_notes

        try:
            manners, inside = native_notes(engine, plan, _input_types(shapes))
            notes.update(inside)
            otherwise = "native code leaves this loop out: it never starts, or only shapes are needed from it"
        except Exception as error:  # A run would go on in the interpreter, so an explanation must not fail either.
            otherwise = f"interpreted, as the compiler fails on this run ({type(error).__name__}: {error})"
    for op in loops:
        notes[op].insert(0, manners.get(op.name, otherwise))


def _note_races(needs: Needs, fetches: Sequence[Tensor | Operation], notes: Notes) -> list[str]:
    """Each race is noted at its write. Returns the advice that follows the listing."""
    others: dict[tuple[Operation, Operation], list[str]] = defaultdict(list)
    for variable, writer, other, writes in dict.fromkeys(find_races(needs, fetches)):
        access = "write" if writes else "read"
        use = "its fetch" if other is None else f"the {access} by '{other.name}' ({other.where})"
        others[variable, writer].append(use)
    for (variable, writer), uses in others.items():
        notes[writer].append(f"race: no edge orders this write of '{variable.name}' and {listed(uses, 2)}")
    advice = (
        "Races run in the order shown, every time; in TensorFlow either side may go first. To choose, use "
        "tf.control_dependencies or eddyflow.run_after."
    )
    return [advice] if others else []


def _pruned(graph: Graph, needs: Needs) -> Iterator[str]:
    """What is left out that a reader may expect to run."""
    constructs = [op.construct for op in needs.nodes if isinstance(op, Operation) and op.construct is not None]
    updates = [getattr(each, "op", each) for each in graph.get_collection(GraphKeys.UPDATE_OPS)]
    inner = [
        op
        for construct in constructs
        for block in construct.blocks
        for op in block.ops
        if op.definition.effect and not op.definition.is_bookkeeping
    ]
    effects = [f"{op.type} '{op.name}' ({op.where})" for op in dict.fromkeys(inner + updates) if op not in needs.nodes]
    if effects:
        yield f"Pruned, as no fetch needs them: {listed(effects, 6)}"
    for loop in sorted((each for each in constructs if isinstance(each, Loop)), key=lambda loop: loop.op._id):
        unused = [short_name(start) for at, start in enumerate(loop.op.inputs) if at not in needs.outputs[loop]]
        if unused:
            yield f"Pruned from the loop '{loop.op.name}': the loop variables that start as {listed(unused)}"
    yield (
        f"The run needs {len({node.op for node in needs.nodes.values()}):,} of the graph's "
        + counted(len(graph.get_operations()), "op")
        + "."
    )

"""With the XLA back end: what runs on the device and what on the CPU, why, and what is copied between them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eddyflow.api.sessions.call import feedable, flatten_feeds, flatten_fetches
from eddyflow.api.sessions.session import Session
from eddyflow.graph import shapes
from eddyflow.inspect.targets import counted, listed, resolve, short_name, type_text
from eddyflow.plan import Plan, Write, walk
from eddyflow.plan.signature import ArrayType, Varying
from eddyflow.plan.steps import CellStep
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.offload.parts import Compiled, Cut, DevicePart, HostPart
from eddyflow.runtime.offload.plans import OffloadedPlan
from eddyflow.runtime.runner import Runner

_Leaf = DevicePart | HostPart


def _as_run(part: Cut | _Leaf) -> Iterator[_Leaf]:
    """The parts in their order, as they last ran."""
    if isinstance(part, Cut):
        for inner in part.parts:
            yield from _as_run(inner)
    elif isinstance(part, DevicePart) and part.latest is not None and not isinstance(part.latest, Compiled):
        yield from _as_run(part.latest)
    else:
        yield part


def _foreseen(part: Cut | _Leaf, dims: Mapping[int, shapes.Dims]) -> Iterator[_Leaf]:
    """The parts as they will run, as far as the shapes that are known show it."""
    if isinstance(part, Cut):
        for inner in part.parts:
            yield from _foreseen(inner, dims)
        return
    plan = part.plan
    given = [(plan.tensors[slot], dims.get(slot, plan.tensors[slot].dims)) for slot in plan.feeds]
    if isinstance(part, HostPart) or part.takes_lists or any(shape is None for _, shape in given):
        yield part
        return
    # Unknown sizes on one axis are taken to be equal, as batch sizes are.
    types = [
        ArrayType(
            tensor.dtype.numpy, tuple(Varying(axis, True) if n is None else n for axis, n in enumerate(shape or ()))
        )
        for tensor, shape in given
    ]
    cells = {op: cell._replace(is_set=True) for op, cell in cell_types(part.host.engine, plan, plan.steps).items()}
    form = part.lowered(cells, tuple(types))
    yield from _foreseen(form, dims) if isinstance(form, (Cut, HostPart)) else [part]


def foreseen(runner: Runner, fed: Sequence[shapes.Dims]) -> list[str]:
    """Lines for `explain`."""
    if not isinstance(runner.offloaded, OffloadedPlan):
        return []
    dims = dict(zip(runner.plan.feeds, fed))
    return _described(runner, list(_foreseen(runner.offloaded.root, dims)), dims)


def as_run(runner: Runner) -> list[str]:
    """Lines for `--profile`."""
    if not isinstance(runner.offloaded, OffloadedPlan):
        return []
    return _described(runner, list(_as_run(runner.offloaded.root)), {})


def only_program(session: Session, fetches: Any, feed_dict: Any = None) -> Compiled | None:
    """The XLA program that did all of the last run of these fetches, if one did."""
    feeds = [feedable(session.graph, key) for key in flatten_feeds(feed_dict or {})]
    offloaded = session._engine.runner(resolve(flatten_fetches(fetches))[1], feeds).offloaded
    root = offloaded.root if isinstance(offloaded, OffloadedPlan) else None
    return root.latest if isinstance(root, DevicePart) and isinstance(root.latest, Compiled) else None


def _described(runner: Runner, parts: Sequence[_Leaf], dims: Mapping[int, shapes.Dims]) -> list[str]:
    plan, backend = runner.plan, runner.engine.xla
    assert backend is not None
    parts = [part for part in parts if part.plan.steps]
    on_device = {slot for part in parts if isinstance(part, DevicePart) for slot in part.plan.results}
    lines = [f"Where it runs (XLA's device is {backend.device.device_kind}):"]
    for number, part in enumerate(parts, 1):
        is_device, steps = isinstance(part, DevicePart), counted(len(list(walk(part.plan.steps))), "step")
        lines.append(f"  {number}. {'one XLA program' if is_device else 'on the CPU'}: {steps}")
        if isinstance(part, HostPart):
            lines += _reasons(part)
        moved = [slot for slot in part.plan.feeds if (slot in on_device) != is_device]
        lines += _copies(f"     copied to the {'device' if is_device else 'host'}", plan, moved, dims)
    lines += _copies("  fetched from the device", plan, [slot for slot in plan.results if slot in on_device], dims)
    return lines + _travelling_variables(parts)


def _reasons(part: HostPart) -> list[str]:
    names: dict[str, dict[str, None]] = {}
    for step, why in part.reasons.items():
        names.setdefault(why, {})[f"{step.op.type} ({step.op.where})"] = None
    return [f"     {listed(list(ops), 2)}, as {why}" for why, ops in names.items()]


def _copies(heading: str, plan: Plan, slots: Sequence[int], dims: Mapping[int, shapes.Dims]) -> list[str]:
    tensors = {plan.tensors[slot]: dims.get(slot, plan.tensors[slot].dims) for slot in slots}
    text = listed([f"{short_name(tensor)}: {type_text(tensor, shape)}" for tensor, shape in tensors.items()])
    if all(tensor.element is None and shapes.is_known(shape) for tensor, shape in tensors.items()):
        total = sum(tensor.dtype.numpy.itemsize * math.prod(shape) for tensor, shape in tensors.items())
        text += f" ({counted(total, 'byte')})"
    return [f"{heading}: {text}"] if tensors else []


def _travelling_variables(parts: Sequence[_Leaf]) -> list[str]:
    """Those that one side writes and the other uses."""
    used: dict[Any, set[type]] = {}
    written = set()
    for part in parts:
        for step in walk(part.plan.steps):
            if isinstance(step, CellStep):
                used.setdefault(step.cell, set()).add(type(part))
            if isinstance(step, Write):
                written.add(step.cell)
    names = [cell.name for cell, sides in used.items() if len(sides) > 1 and cell in written]
    return [f"  variables that go back and forth: {listed(names)}"] if names else []

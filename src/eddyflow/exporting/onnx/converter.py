"""Converting a plan's steps, one by one. A step that cannot be converted is noted, so that all are reported at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, as_array, constant
from eddyflow.exporting.onnx.constructs import convert_branch, convert_loop
from eddyflow.exporting.onnx.graph import Unexportable, current_scope
from eddyflow.exporting.onnx.lists import Item, List
from eddyflow.exporting.onnx.rules import RULES
from eddyflow.exporting.onnx.rules.complexes import as_parts, expand_complex, has_complex_rule, involves_complex
from eddyflow.exporting.onnx.tapes import Recorded
from eddyflow.graph import Op, Operation, Tensor, errors, shapes
from eddyflow.plan import Apply, BranchStep, LoopStep, Plan, Record, Step, walk
from eddyflow.plan.steps import NOTHING

_MAX_GROWTH_BY_FOLDING = 2**12  # Elements. A larger result of constants is left to the runtime.


class _Missing(Exception):
    """An input comes from a step that has been reported already."""


def _has_form(op: Operation) -> bool:
    if involves_complex(op):
        return has_complex_rule(op)
    kind = type(op.definition)
    return op.type in RULES or (kind.formula is not Op.formula and kind.kernel is Op.kernel and kind.run is Op.run)


class Converter:
    """`values` holds an array or a list for each slot, or an Unexportable for one that is an error only if used."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.values: dict[int, Item | Unexportable] = {}
        self.recorded: dict[int, Recorded] = {}
        self.problems: dict[Operation, str] = {}
        self.users: dict[int, list[Step]] = defaultdict(list)
        self.result_counts = Counter(plan.results)
        for step in walk(plan.steps):
            for slot in step.inputs:
                self.users[slot].append(step)
            if isinstance(step, (LoopStep, BranchStep)):
                self.result_counts.update(slot for arm in step.arms for slot in arm.results)

    def value(self, slot: int) -> Item:
        tensor = self.plan.tensors[slot]
        if slot not in self.values and slot in self.plan.constants:
            array = self.plan.constants[slot]
            self.values[slot] = named = constant(as_parts(array) if tensor.dtype.is_complex else array)
            named.name = tensor.op.name
        found = self.values.get(slot)
        if isinstance(found, Unexportable):
            self.problems.setdefault(tensor.op, str(found))
        if not isinstance(found, (Array, List)):
            raise _Missing
        return found

    def array(self, slot: int) -> Array:
        found = self.value(slot)
        assert isinstance(found, Array)
        return found

    def results(self) -> list[Item] | None:
        """Convert the plan. None if there are `problems`."""
        self.steps(self.plan.steps)
        try:
            found = [self.value(slot) for slot in self.plan.results]
        except _Missing:
            return None
        return None if self.problems else found

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            current_scope().source = step.op.name
            try:
                self._step(step)
                continue
            except Unexportable as refusal:
                self.problems.setdefault(step.op, str(refusal))
            except _Missing:
                pass
            for inner in walk([step]):
                if isinstance(inner, Apply) and self.values.keys().isdisjoint(inner.outputs):
                    if not _has_form(inner.op):
                        self.problems.setdefault(inner.op, _why_not(inner.op))

    def _step(self, step: Step) -> None:
        if isinstance(step, LoopStep):
            convert_loop(self, step)
        elif isinstance(step, BranchStep):
            convert_branch(self, step)
        elif isinstance(step, Record):
            self.recorded[step.tape] = Recorded(self.value(step.inputs[0]), constant(True))
        elif isinstance(step, Apply):
            inputs = [None if slot == NOTHING else self.value(slot) for slot in step.inputs]
            outputs = [self.plan.tensors[slot] for slot in step.outputs]
            results = _folded(step.op, inputs, outputs) or _expanded(step.op, inputs)
            self.values.update(zip(step.outputs, map(_as_declared, results, outputs), strict=True))
        else:
            raise Unexportable("it asks whether a variable has a value")


def _why_not(op: Operation) -> str:
    if op.definition.is_external:
        return "it has an effect or needs a session"
    if any(tensor.dtype.kind in "SOc" for tensor in (*op.inputs, *op.outputs)):
        return "it works on text, complex numbers or resources"
    return "it has no ONNX form"


def _folded(op: Operation, inputs: Sequence[Item | None], outputs: Sequence[Tensor]) -> list[Array] | None:
    """The results of a pure op on constants, by its own kernel."""
    definition = op.definition
    values = [x.const if isinstance(x, Array) else None for x in inputs]
    if definition.effect or type(definition).run is not Op.run or any(value is None for value in values):
        return None
    if involves_complex(op) or any(tensor.element is not None for tensor in outputs):
        return None
    try:
        results = definition.kernel(op, *values)
    except (ValueError, IndexError, errors.OpError):
        return None  # It may lie in a branch that is never taken.
    results = results if definition.returns_many else [results]
    growth = sum(np.asarray(each).size for each in results) - sum(np.asarray(each).size for each in values)
    if growth > _MAX_GROWTH_BY_FOLDING and _has_form(op):
        return None
    return [constant(value, tensor.dtype.numpy) for value, tensor in zip(results, outputs)]


def _expanded(op: Operation, inputs: Sequence[Any]) -> Sequence[Any]:
    if not _has_form(op):
        raise Unexportable(_why_not(op))
    try:
        if involves_complex(op):
            results = expand_complex(op, inputs)
        elif op.type in RULES:
            results = RULES[op.type](op, *inputs)
        else:
            results = op.definition.formula(xp, op, *inputs)
    except (ValueError, IndexError) as error:
        raise Unexportable(f"its inputs do not fit: {error}") from None
    return results if isinstance(results, (list, tuple)) else [results]


def _as_declared(result: Any, tensor: Tensor) -> Any:
    """A result in the type that the graph gives it, with the sizes that the graph knows."""
    if not isinstance(result, (Array, int, np.ndarray)) or tensor.dtype.is_complex:
        return result
    array = as_array(result, tensor.dtype.numpy)
    if array.scope is current_scope() and not tensor.is_live and shapes.compatible(array.dims, tensor.dims):
        array.dims = shapes.merge(array.dims, tensor.dims)
    return array

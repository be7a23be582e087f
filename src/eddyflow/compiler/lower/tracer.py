"""Lowering a plan's steps to the core IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from eddyflow.compiler.ir import arrays, builder, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, inside, placed
from eddyflow.compiler.ir.control_flow import Branch, Loop
from eddyflow.compiler.ir.nodes import IsInitialized, ReadVariable, WriteVariable
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative, Refusal
from eddyflow.compiler.ir.values import BOOL, I64, Size, Value
from eddyflow.compiler.lower import flatten, flow, formulas, host_calls, host_ops, induction, tapes, tensor_lists
from eddyflow.compiler.lower.carries import CarryTypes, trace_to_fixpoint
from eddyflow.compiler.lower.flatten import OBJECT, ListStructure, Spec, TensorList
from eddyflow.compiler.lower.host_ops import HostConstant
from eddyflow.compiler.lower.registry import Rule
from eddyflow.compiler.lower.rules import RULES, complexes, halves
from eddyflow.graph import Op, Operation, Tensor, dtypes, errors
from eddyflow.ops.core.variables import UNINITIALIZED
from eddyflow.plan import Apply, BranchStep, IsSet, LoopStep, Plan, Read, Record, Step, Write, walk
from eddyflow.plan.signature import CellType, is_native
from eddyflow.plan.steps import NOTHING, CellStep


class Tracer:
    def __init__(self, plan: Plan, cells: dict[Operation, CellType], own_rules: Mapping[str, Rule]) -> None:
        self.plan, self.cells, self.own_rules = plan, cells, own_rules
        self.values: dict[int, Any] = {NOTHING: None}
        for slot, array in plan.constants.items():
            self.values[slot] = constant(array) if is_native(plan.tensors[slot]) else HostConstant(array)
        self.current: dict[Operation, Value] = {}  # What each variable holds here, where that is known.
        self.recorded: dict[int, tapes.Recorded] = {}
        self.carry_types: dict[Step, CarryTypes] = {}
        self.touched: dict[Step, tuple[list[Operation], set[Operation] | None]] = {}
        # Python code that runs meanwhile may change any variable, even to another shape.
        self.interrupted = any(step.op.definition.blocks for step in walk(plan.steps))
        self.handlers: dict[type, Callable[[Any], None]] = {
            Apply: self.apply,
            Read: self.read,
            Write: self.write,
            IsSet: self.is_set,
            Record: self.record,
            LoopStep: self.loop,
            BranchStep: self.branch,
        }

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            builder.begin(step.op)
            self.handlers[type(step)](step)

    def value(self, slot: int) -> Any:
        return host_ops.as_value(self.values[slot])

    # Ops

    def apply(self, step: Apply) -> None:
        op, inputs = step.op, [self.values[slot] for slot in step.inputs]
        outputs = [self.plan.tensors[slot] for slot in step.outputs]
        try:
            results = self._expanded(op, inputs, outputs)
        except Refusal as refusal:
            if op.definition.updates_in_place:
                results = self._updated_in_place(op, inputs, str(refusal))
            else:
                results = host_ops.call(op, inputs, outputs, str(refusal))
            if op.definition.blocks:
                self.current = {}
        self.values.update(zip(step.outputs, results))

    def _updated_in_place(self, op: Operation, inputs: list[Any], why: str) -> list[Value]:
        """The kernel changes the variables where they lie, so the writes that follow have nothing left to copy."""
        variables = [op.inputs[at].variable_op for at in op.definition.spec.refs]
        host_ops.update_in_place(op, inputs[len(variables) :], why)
        for variable in variables:
            self.current.pop(variable, None)
        return list(map(self._value_of, variables))

    def _expanded(self, op: Operation, inputs: list[Any], outputs: list[Any]) -> Sequence[Any]:
        if op.type == "Assert" and isinstance(inputs[0], Value) and inputs[0].dtype == BOOL:
            # Python is only needed to word the failure.
            flow.when(
                ~arrays.reduce("and", inputs[0]),
                lambda: [host_ops.call(op, inputs, [], ""), constant(0)][1],
                constant(0),
            )
            return []
        expansion, kind = self._rule(op, outputs), type(op.definition)
        has_formula = kind.formula is not Op.formula and kind.kernel is Op.kernel and kind.run is Op.run
        if expansion is None and not has_formula:
            raise NotNative("it has no native form")
        examined = inputs
        if op.definition.moves_item:  # The last input is the item, or else an index.
            examined, inputs = inputs[:-1], [*inputs[:-1], host_ops.as_value(inputs[-1])]
        for x in examined:
            if isinstance(x, HostConstant) or flatten.is_object(x):
                raise NotNative("an input is text, has an unknown rank, or is of a type that only NumPy has")
        if not op.definition.moves_item and not all(
            is_native(tensor) or tensor.element is not None for tensor in outputs
        ):
            raise NotNative("its result is of a type that only NumPy has")
        if any(tensor.dims is None for tensor in op.inputs) and not host_ops.fits_shape_rule(op, inputs):
            raise InvalidShapes("the shapes do not fit")  # So no rule need test a rank that the shape rule tests.
        if expansion is None:
            return formulas.trace(op, inputs, [tensor.dtype.numpy for tensor in outputs])
        if not op.type.startswith("List") and any(isinstance(x, TensorList) for x in inputs):
            raise NotNative("an input is a list")
        results = expansion(op, *inputs)
        return results if isinstance(results, (list, tuple)) else [results]

    def _rule(self, op: Operation, outputs: Sequence[Tensor]) -> Rule | None:
        if any(tensor.dtype.base_dtype == dtypes.float16 for tensor in (*op.inputs, *outputs)):
            return halves.expansion(op)
        if op.type in self.own_rules:
            return self.own_rules[op.type]
        if any(tensor.dtype.is_complex for tensor in (*op.inputs, *outputs)):
            return complexes.expansion(op)
        return RULES.get(op.type)

    def record(self, step: Record) -> None:
        self.recorded[step.tape] = tapes.record(self.value(step.inputs[0]))

    # Variables

    def _read(self, variable: Operation) -> Value:
        cell = self.cells[variable]
        if variable not in self.current:
            if self.interrupted or not cell.is_set:
                check(
                    placed(IsInitialized(cell.number), (BOOL, ())).out,
                    UNINITIALIZED.format(variable.name),
                    error=errors.FailedPreconditionError,
                )
            value = placed(ReadVariable(cell.number), (cell.dtype, cell.shape)).out
            self.current[variable] = (
                views.pack(views.items(value), cell.dtype) if views.is_tiny(cell.dtype, cell.shape) else value
            )
        return self.current[variable]

    def read(self, step: Read) -> None:
        self.values[step.outputs[0]] = self._value_of(step.cell)

    def _value_of(self, variable: Operation) -> Value:
        return (
            self._read(variable)
            if variable in self.cells
            else host_calls.call(
                partial(host_ops.read_variable, variable), [], [OBJECT], "the variable's shape is not fixed"
            )[0]
        )

    def write(self, step: Write) -> None:
        value, variable, writer = self.value(step.inputs[0]), step.cell, step.op
        cell = self.cells.get(variable)
        try:
            if cell is None or flatten.is_object(value):
                raise NotNative("the variable's shape is not fixed")
            value = self.current[variable] = maps.same_shape(value, cell.shape)
            placed(WriteVariable(value, cell.number))
        except Refusal as refusal:
            self.current.pop(variable, None)
            host_calls.call(partial(host_ops.write_variable, variable, writer), [value], [], str(refusal))

    def is_set(self, step: IsSet) -> None:
        variable = step.cell
        self.values[step.outputs[0]] = (
            placed(IsInitialized(self.cells[variable].number), (BOOL, ())).out
            if variable in self.cells
            else host_calls.call(
                lambda context: [context.cell(variable).is_set], [], [Spec(BOOL, ())], "it asks of a variable"
            )[0]
        )

    def _variables(self, construct: Step) -> tuple[list[Operation], set[Operation] | None]:
        """The variables that a construct uses, and those that may change while it runs (None: any)."""
        if construct not in self.touched:
            steps = list(walk([construct]))
            written = {step.cell for step in steps if isinstance(step, Write)}
            self.touched[construct] = (
                list(dict.fromkeys(step.cell for step in steps if isinstance(step, CellStep))),
                None if any(step.op.definition.blocks for step in steps) else written,
            )
        return self.touched[construct]

    def _unchanged_by(self, construct: Step) -> dict[Operation, Value]:
        written = self._variables(construct)[1]
        return {} if written is None else {op: value for op, value in self.current.items() if op not in written}

    # Control flow

    def _predicate(self, slot: int) -> Value:
        value = self.value(slot)
        if flatten.is_object(value) or views.count_of(value.shape) != 1:
            return host_calls.call(
                lambda _context, array: [array.reshape(())], [value], [Spec(BOOL, ())], "a predicate"
            )[0]
        return views.reshape(value, ())

    def branch(self, step: BranchStep) -> None:
        predicate = self._predicate(step.inputs[0])
        if predicate.const is None:
            results = self._both_arms(step, Branch(predicate))
        else:
            arm = step.arms[0 if predicate.const else 1]
            self.steps(arm.steps)
            results = [self.values[slot] for slot in arm.results]
        self.values.update(zip(step.outputs, results))
        for tape in step.tapes:
            recorded = self.recorded.pop(tape, None)
            self.values[tape] = TensorList(ListStructure(True), 1) if recorded is None else tapes.single(recorded)

    def _both_arms(self, step: BranchStep, branch: Branch) -> list[Any]:
        before, outer_records = self.current, self.recorded
        results, records, extra = [], [], []
        for number, arm in enumerate(step.arms):
            self.current, self.recorded = dict(before), {}
            with branch.arm(number):
                self.steps(arm.steps)
                results.append([self.value(slot) for slot in arm.results])
            for tape, recorded in self.recorded.items():
                records.append((tape, recorded))
                with branch.arm(1 - number):
                    missing = [
                        *(tapes.stand_in(leaf, branch.arms[number]) for leaf in recorded.leaves),
                        constant(False),
                    ]
                pairs = zip([*recorded.leaves, recorded.present], missing)
                extra += [pair[::-1] if number else pair for pair in pairs]
        builder.begin(step.op)
        self.current, self.recorded = before, outer_records
        self.current = self._unchanged_by(step)
        merged, leaves = flow.merge(branch, results[0], results[1], extra)
        remaining = iter(leaves)
        for tape, recorded in records:
            self.recorded[tape] = tapes.Recorded(
                recorded.structure, [next(remaining) for _ in recorded.leaves], next(remaining)
            )
        return merged

    def loop(self, step: LoopStep, carries: Sequence[Any] | None = None, offset: Size = 0) -> None:
        """If `offset` iterations have run already, in the interpreter, `carries` is where they got to."""
        used, written = self._variables(step)
        for variable in used if written is not None else ():
            if variable in self.cells and variable not in written and self.cells[variable].is_set:  # type: ignore[operator]
                self._read(variable)
        steady = self.current = self._unchanged_by(step)
        starts = dict(zip(step.params, map(self.value, step.inputs) if carries is None else carries))
        starts[step.index] = maps.cast(as_index(offset), self.plan.tensors[step.index].dtype.numpy)
        self.values.update(starts)
        counters = {
            slot: stride
            for slot, stride in induction.strides(self.plan, step).items()
            if flatten.structure_of(starts[slot]) == Spec(self.plan.tensors[slot].dtype.numpy, ())
        }
        carried = {
            param: result
            for param, result in zip(step.params, step.body.results)
            if param != result and param not in counters
        }
        test = induction.counting_of(self.plan, step, counters, written)
        trips = None if test is None else self._trips(test, counters)
        for_body = [] if test is None or trips is None else test.for_body

        def count_to(index: Size) -> None:
            for slot, stride in counters.items():
                self.values[slot] = maps.cast(maps.cast(starts[slot], I64) + index * stride, starts[slot].dtype)

        predicates: list[Value] = []

        def trace(loop: Loop, values: list[Any]) -> list[Any]:
            self.values.update(zip(carried, values))
            self.current, self.recorded = dict(steady), {}
            if trips is None:
                with inside(loop.test):
                    count_to(loop.index)
                    self.steps(step.test.steps)
                    predicates[:] = [self._predicate(step.test.results[0])]
            with inside(loop.body):
                count_to(loop.index)
                self.steps([*for_body, *step.body.steps])
                builder.begin(step.op)
                return [self.value(slot) for slot in carried.values()]

        builder.begin(step.op)
        outer_records = self.recorded
        loop, last = trace_to_fixpoint(
            [starts[param] for param in carried],
            lambda: Loop(step.op.name, trips, offset),
            trace,
            self.carry_types.setdefault(step, CarryTypes()),
        )
        kept = {slot: tapes.Tape(loop, recorded) for slot, recorded in self.recorded.items()}
        loop.finish(*predicates)
        self.current, self.recorded = steady, outer_records
        count = loop.last_size(loop.index)
        self.values.update(zip(carried, last()))
        count_to(count)
        self.values.update({output: self.values[param] for output, param in zip(step.outputs, step.params)})
        self.values[step.count] = self.values[step.index]
        for slot in step.tapes:
            self.values[slot] = kept[slot].tensor_list() if slot in kept else TensorList(ListStructure(True), count)

    def _trips(self, test: induction.Counting, counters: dict[int, int]) -> Size | None:
        self.steps(test.setup)
        counts = []
        for limit in test.limits:
            bound = self.values[limit.limit]
            if not isinstance(bound, Value) or bound.shape or bound.dtype.kind != "i":
                return None
            start = maps.to_size(self.values[limit.counter])
            counts.append(limit.trips(start, maps.to_size(bound), counters[limit.counter]))
        self.values.update(dict.fromkeys(test.always_true, constant(True)))
        return as_size(reduce(maps.minimum, counts))

    def result(self, slot: int) -> Value:
        value = self.value(slot)
        return tensor_lists.to_object(value) if isinstance(value, TensorList) else value

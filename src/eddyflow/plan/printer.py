"""A plan as text, step by step and with its slot numbers. `explain` has the form that is meant for users."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eddyflow.plan.steps import BranchStep, CellStep, LoopStep, Plan, Record, Step


def to_text(plan: Plan) -> str:
    def slots(numbers: Sequence[int]) -> str:
        return ", ".join(map(slot, numbers))

    def slot(number: int) -> str:
        value = plan.constants.get(number)
        return str(value) if value is not None and not value.shape else f"s{number}"

    def lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
        for step in steps:
            start = f"{indent}{slots(step.outputs)} = " if step.outputs else indent
            if isinstance(step, CellStep):
                yield f"{start}{type(step).__name__} {step.cell.name}({slots(step.inputs)})"
            elif isinstance(step, Record):
                yield f"{start}Record {slots(step.inputs)} on {slot(step.tape)}"
            else:
                yield f"{start}{step.op.type}({slots(step.inputs)})  # {step.op.name}"
            if isinstance(step, (LoopStep, BranchStep)):
                labels = (f"test({slots(step.params)})", "body") if isinstance(step, LoopStep) else ("then", "else")
                for label, arm in zip(labels, step.arms):
                    yield f"{indent}  {label}:"
                    yield from lines(arm.steps, indent + "    ")
                    yield f"{indent}    yield {slots(arm.results)}"

    return "\n".join([f"plan({slots(plan.feeds)}):", *lines(plan.steps, "  "), f"  return {slots(plan.results)}"])

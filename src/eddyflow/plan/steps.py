"""A plan: steps that pass values through numbered slots. Each slot is set by one step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from eddyflow.graph import Operation, Tensor, Value

NOTHING = 0  # A slot that always holds None.


@dataclass(eq=False)
class Step:
    op: Operation  # Whose name and line an error shows.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def defines(self) -> tuple[int, ...]:
        """The slots that later steps may use."""
        return self.outputs


class Apply(Step):
    """Run the op's kernel. `inputs` and `outputs` are in the kernel's order."""


@dataclass(eq=False)
class CellStep(Step):
    cell: Operation  # A variable op, or an op with a state of its own.


class Read(CellStep):
    pass


class Write(CellStep):
    pass


class IsSet(CellStep):
    pass


@dataclass(eq=False)
class Record(Step):
    """Put the input on a tape, at the current iteration of the construct that lists the tape."""

    tape: int


@dataclass(eq=False)
class Arm:
    steps: list[Step]
    results: tuple[int, ...]


@dataclass(eq=False)
class LoopStep(Step):
    """`inputs` start the carries and `outputs` end them. `test` has one result, the predicate."""

    params: tuple[int, ...]
    index: int
    count: int
    test: Arm
    body: Arm
    tapes: tuple[int, ...]

    @property
    def arms(self) -> tuple[Arm, Arm]:
        return self.test, self.body

    @property
    def defines(self) -> tuple[int, ...]:
        return (*self.outputs, self.count, *self.tapes)


@dataclass(eq=False)
class BranchStep(Step):
    """The one input is the predicate, which chooses `arms[0]` if true."""

    arms: tuple[Arm, Arm]
    tapes: tuple[int, ...]

    @property
    def defines(self) -> tuple[int, ...]:
        return (*self.outputs, *self.tapes)


@dataclass(eq=False)
class Plan:
    steps: list[Step] = field(default_factory=list)
    feeds: tuple[int, ...] = ()
    results: tuple[int, ...] = ()  # NOTHING for a fetched op.
    tensors: list[Tensor] = field(default_factory=list)  # Per slot: its dtype, static shape and name.
    constants: dict[int, Value] = field(default_factory=dict)
    moved: list[Operation] = field(default_factory=list)  # Pure ops that were moved into a branch.


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps and all steps inside them, each construct before its contents."""
    pending = [iter(steps)]
    while pending:
        for step in pending[-1]:
            yield step
            if isinstance(step, (LoopStep, BranchStep)):
                pending += [iter(arm.steps) for arm in reversed(step.arms)]
                break
        else:
            pending.pop()


def used_slots(step: Step) -> set[int]:
    """The slots that a step needs from outside it."""
    if not isinstance(step, (LoopStep, BranchStep)):
        return set(step.inputs)
    used: set[int] = set()
    defined: set[int] = set()
    for inner in walk([step]):
        used.update(inner.inputs)
        defined.update(inner.outputs)
        if isinstance(inner, (LoopStep, BranchStep)):
            used.update(*(arm.results for arm in inner.arms))
            defined.update(inner.tapes)
        if isinstance(inner, LoopStep):
            defined.update(inner.params, (inner.index, inner.count))
    return used - defined

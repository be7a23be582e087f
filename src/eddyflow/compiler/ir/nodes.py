"""The nodes and regions of the core IR.

A node class is a dataclass. Its fields of type Value (or lists of them) are its operands, and the rest are its
attributes. `high_level.py` has the few nodes that a back end takes whole or expands into these.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar, dataclass_transform

import numpy as np

from eddyflow.compiler.ir.values import Value

if TYPE_CHECKING:
    from eddyflow.graph import Operation
    from eddyflow.graph.errors import OpError

# For each axis of a base tensor: the (axis of the part, step) pairs that are added to that axis's start.
Terms: TypeAlias = tuple[tuple[tuple[int, int], ...], ...]


class Effect(enum.Flag):
    """What a node does besides giving its results. One with no effect may be merged, moved or dropped."""

    NONE = 0
    MAY_FAIL = enum.auto()
    MAY_NOT_END = enum.auto()
    CHANGES_OPERAND = enum.auto()
    WRITES_VARIABLE = enum.auto()


class Use(NamedTuple):
    """One place that holds a value: a field of a node, carry or merge, or a position in such a field."""

    holder: object
    name: str
    position: int | None = None

    @property
    def value(self) -> Value:
        held = getattr(self.holder, self.name)
        return held if self.position is None else held[self.position]

    def set(self, value: Value) -> None:
        if self.position is None:
            setattr(self.holder, self.name, value)
        else:
            getattr(self.holder, self.name)[self.position] = value


class Region:
    """A list of nodes that run in order. It sees the values of the regions around it."""

    def __init__(self, kind: Literal["root", "test", "body", "arm"], parent: Region | None = None) -> None:
        self.kind, self.parent = kind, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.in_loop: bool = kind == "test" or (parent is not None and parent.in_loop)
        self.owner: Construct | None = None
        self.nodes: list[Node] = []
        self.computed: dict[Hashable, Value] = {}  # The builder's table for CSE: values by what they compute.

    @property
    def results(self) -> list[Value]:
        return [use.value for use in self.result_uses()]

    def result_uses(self) -> list[Use]:
        return self.owner.result_uses(self) if self.owner else []

    def chain(self) -> Iterator[Region]:
        """This region and those around it, from the inside out."""
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    def all_nodes(self) -> Iterator[Node]:
        """Every node here and inside, each before its own regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.all_nodes()

    def all_of(self, kind: type[_Node]) -> list[_Node]:
        return [node for node in self.all_nodes() if isinstance(node, kind)]


class Program(Region):
    """The outermost region. Its params are the sizes that vary between calls, and then the inputs."""

    def __init__(self) -> None:
        super().__init__("root")
        self.params: list[Value] = []
        self.outputs: list[Value] = []
        self.constants: dict[Hashable, Value] = {}

    def result_uses(self) -> list[Use]:
        return [Use(self, "outputs", position) for position in range(len(self.outputs))]


class Node:
    OPERANDS: ClassVar[tuple[str, ...]] = ()
    ATTRIBUTES: ClassVar[tuple[str, ...]] = ()

    # The builder sets these.
    region: Region
    source: Operation | None  # The graph op that it came from, which errors name.
    barrier: Region  # Work that stands for this node may not move further out, past a check that guards it.
    is_pure = False  # It was built by `builder.pure`, so an equal node may stand for it.
    _outs: Sequence[Value] = ()

    @property
    def effect(self) -> Effect:
        return Effect.NONE

    @property
    def regions(self) -> tuple[Region, ...]:
        return ()

    @property
    def outs(self) -> Sequence[Value]:
        return self._outs

    @property
    def out(self) -> Value:
        return self.outs[0]

    def define(self, *outs: Value) -> None:
        """Make these values the node's results."""
        self._outs = outs
        for out in outs:
            out.node, out.region = self, self.region

    @property
    def args(self) -> list[Value]:
        """The operands, in the order of the fields."""
        found: list[Value] = []
        for name in self.OPERANDS:
            held = getattr(self, name)
            if isinstance(held, list):
                found += held
            elif held is not None:
                found.append(held)
        return found

    def uses(self) -> list[Use]:
        """The place of each of `args`."""
        found: list[Use] = []
        for name in self.OPERANDS:
            held = getattr(self, name)
            if isinstance(held, list):
                found += [Use(self, name, position) for position in range(len(held))]
            elif held is not None:
                found.append(Use(self, name))
        return found

    def inner_nodes(self) -> list[Node]:
        return [node for region in self.regions for node in region.all_nodes()]


_Node = TypeVar("_Node", bound=Node)


@dataclass_transform(eq_default=False)
def node_class(kind: type[_Node]) -> type[_Node]:
    """Make a dataclass, and sort its fields into operands and attributes by their annotations."""
    made = dataclass(eq=False, repr=False)(kind)
    is_operand = {each.name: each.type in ("Value", "Value | None", "list[Value]") for each in fields(made)}  # type: ignore[arg-type]
    made.OPERANDS = tuple(name for name in is_operand if is_operand[name])
    made.ATTRIBUTES = tuple(name for name in is_operand if not is_operand[name])
    return made


# Tensors


@node_class
class Map(Node):
    """An elementwise function, one of `scalars.FUNCTIONS`. Each operand is a scalar or has the result's shape."""

    fn: str
    operands: list[Value]


@node_class
class View(Node):
    """Elements of `base` by affine addressing: any slice, transpose, broadcast, sliding window or gather.

    Along axis `k` of the base, element `i` lies at `starts[k] + sum(i[axis] * step for axis, step in terms[k])`.
    A start is a scalar, or for a gather, a tensor of the result's shape. Every position has been checked.
    """

    base: Value
    starts: list[Value]
    terms: Terms


@node_class
class Update(Node):
    """`base` with each element of `value` written, in order, to the place that a View would read it from.

    `mode` is "set", or the map function that combines the old element with the new. An update that is `in_place`
    changes `base` itself, and its result is not used.
    """

    base: Value
    value: Value
    starts: list[Value]
    terms: Terms
    mode: str = "set"
    in_place: bool = False

    @property
    def effect(self) -> Effect:
        return Effect.CHANGES_OPERAND if self.in_place else Effect.NONE


@node_class
class Iota(Node):
    """The vector 0, 1, 2, and so on."""


@node_class
class Pack(Node):
    """A small tensor made of scalars, in row-major order."""

    items: list[Value]


@node_class
class Reshape(Node):
    """`x` in contiguous memory, under the result's shape."""

    x: Value


@node_class
class Concat(Node):
    parts: list[Value]
    axis: int


@node_class
class Empty(Node):
    """Memory that is not yet written. That of a `zeroed` tensor is cleared, since Mark changes it in place."""

    zeroed: bool = False


@node_class
class Resize(Node):
    """`base` with a longer first axis. The new rows are zeros if `zeroed`, and otherwise not yet written."""

    base: Value
    zeroed: bool


@node_class
class Reduce(Node):
    """A map function folded over `axes`, or "argmax" or "argmin" over one."""

    fn: str
    x: Value
    axes: tuple[int, ...]


@node_class
class Contract(Node):
    """The sum of `a * b` over their last `depth` axes, plus `addend`. Both are views, and have one shape.

    Along the result's last axis, `a` is constant and `b` is contiguous. Only a back end's expansion makes one.
    """

    a: Value
    b: Value
    depth: int
    addend: Value | None = None

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(self.a.rank - self.depth, self.a.rank))


@node_class
class RandomBits(Node):
    """`batches` times 32 words of the Philox stream that the two seeds choose, from block number `offset` on."""

    seed: Value
    seed2: Value
    offset: Value
    batches: Value


@node_class
class Box(Node):
    """A tensor as two scalars that can be stored: a reference to its buffer, and its address."""

    x: Value


@node_class
class Unbox(Node):
    """The inverse of Box."""

    owner: Value
    address: Value


@node_class
class Absent(Node):
    """Stands for a tensor that a branch did not compute, or for a null reference."""


@node_class
class Assume(Node):
    """`x`, known from here on to lie in the result's narrower range."""

    x: Value


# Effects


@node_class
class Check(Node):
    """Fails unless `condition` holds. `shown` are integers for the braces of `message`."""

    condition: Value
    shown: list[Value]
    message: str
    error: type[OpError] | None = None  # InvalidArgumentError unless given.

    @property
    def effect(self) -> Effect:
        return Effect.MAY_FAIL


@node_class
class Mark(Node):
    """Sets one byte of `marks` in place, and gives the old one."""

    marks: Value
    index: Value

    @property
    def effect(self) -> Effect:
        return Effect.CHANGES_OPERAND


@node_class
class ReadVariable(Node):
    cell: int


@node_class
class IsInitialized(Node):
    cell: int


@node_class
class WriteVariable(Node):
    value: Value
    cell: int

    @property
    def effect(self) -> Effect:
        return Effect.WRITES_VARIABLE


@dataclass(frozen=True)
class Spec:
    """The type of a value whose sizes may not all be known: those are None. A bare size has no `dtype`."""

    dtype: np.dtype | None
    shape: tuple[int | None, ...]

    @property
    def is_static(self) -> bool:
        return None not in self.shape


@node_class
class HostCall(Node):
    """Calls `function(context, *arrays)` in Python, which gives one result for each of `specs`.

    Each result comes after its sizes that are not static. `why` tells the user what could not be native.
    """

    operands: list[Value]
    function: Callable[..., Sequence[object]]
    specs: tuple[Spec, ...]
    why: str

    @property
    def effect(self) -> Effect:
        return Effect.MAY_FAIL | Effect.WRITES_VARIABLE


# Control flow


@dataclass(eq=False)
class Merge:
    """One result of an If, and the value that each arm gives for it."""

    if_true: Value
    if_false: Value
    result: Value

    @property
    def value(self) -> Value:
        """What the sources flow into."""
        return self.result

    @property
    def sources(self) -> tuple[Use, Use]:
        return Use(self, "if_true"), Use(self, "if_false")


@dataclass(eq=False)
class Carry:
    """A value that a loop passes on: at the start, within an iteration, for the next one, and after the last."""

    init: Value
    param: Value
    next: Value
    result: Value

    @property
    def value(self) -> Value:
        """What the sources flow into."""
        return self.param

    @property
    def sources(self) -> tuple[Use, Use]:
        return Use(self, "init"), Use(self, "next")


class Construct(Node):
    """A node with regions."""

    @property
    def passed(self) -> Sequence[Carry | Merge]:
        raise NotImplementedError

    def control_operands(self) -> list[Value]:
        """The values that decide which regions run, and how often."""
        raise NotImplementedError

    def result_uses(self, region: Region) -> list[Use]:
        raise NotImplementedError


class If(Construct):
    """Runs `arms[0]` if the scalar `predicate` holds, and otherwise `arms[1]`."""

    OPERANDS = ("predicate",)

    def __init__(self, predicate: Value, around: Region) -> None:
        self.predicate = predicate
        self.arms = (Region("arm", around), Region("arm", around))
        self.merges: list[Merge] = []
        for arm in self.arms:
            arm.owner = self

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.arms

    @property
    def outs(self) -> Sequence[Value]:
        return [merge.result for merge in self.merges]

    @property
    def passed(self) -> Sequence[Merge]:
        return self.merges

    def control_operands(self) -> list[Value]:
        return [self.predicate]

    def result_uses(self, region: Region) -> list[Use]:
        return [Use(merge, "if_true" if region is self.arms[0] else "if_false") for merge in self.merges]


class While(Construct):
    """A loop. A counted one runs `body` for `trips` times. Any other runs `test` first, and stops unless `predicate`.

    `body` lies inside `test`, and so sees its values. `index` counts the iterations, and `count` is their number
    afterwards. `offset` iterations have already run in the interpreter, which errors count too. Threads may share
    the iterations of an `independent` loop.
    """

    OPERANDS = ("offset", "trips")
    ATTRIBUTES = ("name", "independent")

    index: Value
    count: Value

    def __init__(self, name: str | None, trips: Value | None, offset: Value, around: Region) -> None:
        self.name, self.trips, self.offset = name, trips, offset
        self.predicate: Value | None = None
        self.independent = False
        self.is_strip_mined = False  # It is the outer or the inner loop of one that was cut into chunks.
        self.carries: list[Carry] = []
        self.test = Region("test", around)
        self.body = Region("body", self.test)
        self.test.owner = self.body.owner = self

    @property
    def effect(self) -> Effect:
        return Effect.MAY_NOT_END if self.trips is None else Effect.NONE

    @property
    def known_trips(self) -> int | None:
        return None if self.trips is None or self.trips.const is None else int(self.trips.const)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.test, self.body

    @property
    def params(self) -> list[Value]:
        return [self.index, *(carry.param for carry in self.carries)]

    @property
    def outs(self) -> Sequence[Value]:
        return [self.count, *(carry.result for carry in self.carries)]

    @property
    def args(self) -> list[Value]:
        return [*super().args, *(carry.init for carry in self.carries)]

    def uses(self) -> list[Use]:
        return [*super().uses(), *(Use(carry, "init") for carry in self.carries)]

    @property
    def passed(self) -> Sequence[Carry]:
        return self.carries

    def control_operands(self) -> list[Value]:
        return [*super().args, *self.test.results]

    def result_uses(self, region: Region) -> list[Use]:
        if region is self.body:
            return [Use(carry, "next") for carry in self.carries]
        return [] if self.predicate is None else [Use(self, "predicate")]

"""What an op type is, and the registry of them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from eddyflow.graph import upward
from eddyflow.graph.errors import UnimplementedError
from eddyflow.graph.shapes import Dims
from eddyflow.graph.signature import Signature

if TYPE_CHECKING:
    from eddyflow.graph.graph import Graph
    from eddyflow.graph.tensor import Operation, Tensor

# A run-time value: an ndarray (bytes objects for strings), or any Python object for a resource or a list.
Value = Any


class Context(Protocol):
    """What a running op may ask of its session."""

    def resource(self, key: Hashable, create: Callable[[], Any]) -> Any:
        """The session's object under `key`, made on first use. Its `shut_down()`, if any, runs at close."""

    def evaluate(self, fetches: Sequence[Tensor | Operation], feeds: dict[Tensor, Value]) -> list[Value]:
        """Run part of the same graph in the same session. An op that calls this sets `blocks`."""

    def poll(self) -> None:
        """Raise if the run has timed out or the session was closed. Call it while waiting."""

    def exclusively(self, key: Hashable, function: Callable[[], Value]) -> Value:
        """Call `function` while no other thread has `key`, polling while it waits. For ops that set `blocks`."""

    def detached(self) -> Context:
        """A context for work that outlives this run. It has no timeout, and is cancelled when the session closes."""


class Role(enum.Enum):
    """What an op is to the engine. A plan has a step for each COMPUTATION, and deals with the others by itself."""

    COMPUTATION = enum.auto()
    CONSTANT = enum.auto()
    GROUP = enum.auto()  # It only gathers control edges.
    VARIABLE = enum.auto()
    VALUE_READ = enum.auto()  # The value that a variable had when another op read it.
    INITIALIZATION_TEST = enum.auto()
    LOOP = enum.auto()
    LOOP_PARAM = enum.auto()
    LOOP_INDEX = enum.auto()
    BRANCH = enum.auto()
    TAPE = enum.auto()


class Op:
    """One op type: its signature, shape rule, NumPy kernel and gradient.

    Subclasses narrow the arguments of `kernel`, `formula`, `run` and `gradient` to their own inputs.
    Kernels never write to their inputs. They may raise ValueError or IndexError, which become
    InvalidArgumentError, and their results are cast to the declared dtypes.
    """

    type = ""  # The class's name unless given.
    aliases: tuple[str, ...] = ()  # Other type names with the same signature and meaning.
    signature = "->"
    attrs = ""

    role = Role.COMPUTATION
    effect = False  # Observable or stateful: ordered with other effects, never merged, folded or moved.
    repeatable = False  # An effect that leaves no trace outside the run, as a check.
    blocks = False  # May wait for another thread or call user code, so variables are unlocked while it runs.
    is_fed = False  # A placeholder: it is there for a run to feed.
    is_bookkeeping = False  # An effect of our own making, which listings for the user leave out.
    is_slice = False  # It picks part of its first input, so a gradient can pick that again rather than keep it.
    moves_item = False  # It stores or fetches an item of any type, without looking at it.
    elementwise = False  # Each result depends on one element of each input, after broadcasting.
    shape_only = False  # Looks at its input's shape alone, so a gradient need not keep the value.
    differentiable = True  # False gives its inputs no gradient, without an error.
    takes_sparse_gradient = False  # `gradient` accepts IndexedSlices.
    gives_sparse_gradient = False  # `gradient` may return IndexedSlices.
    takes_missing_gradients = False  # `gradient` accepts None for an unused output, in place of zeros.
    reads_variables = True  # False if the kernel gets None for its Ref inputs, as an assign does.
    updates_in_place = False  # Writes only part of its variables, which `overwrite` does without copying the rest.
    # For a dataset op: each attribute that is an ElementFunction, and the input that takes the tensors it captures.
    functions: Mapping[str, str] = {}
    has_state = False  # The kernel takes a per-session array first, and returns the next one first.

    @cached_property
    def spec(self) -> Signature:
        return Signature(self.signature, self.attrs)

    @cached_property
    def is_external(self) -> bool:
        """Whether it has an effect that must not happen twice, other than on variables or its own state."""
        return self.effect and not (self.repeatable or self.spec.refs or self.has_state)

    def shape(self, op: Operation) -> Dims:
        """The static shape of the one output, from `op.inputs[i].dims`, `static_value` and `op.attrs`."""
        return None

    def shapes(self, op: Operation) -> Sequence[Dims]:
        """The static shape of each output. A ValueError means that the inputs do not fit."""
        return [self.shape(op)] * len(op.outputs)

    def created(self, op: Operation) -> None:
        """Finish a new op, for the few types that mark their outputs."""

    def with_python_attrs(self, graph: Graph, attrs: dict[str, Any]) -> dict[str, Any]:
        """`attrs`, which may come from another op's `node_def`, with the objects that a NodeDef cannot hold."""
        del graph  # Most types have no such attribute.
        return attrs

    def formula(self, xp: Any, op: Operation, *inputs: Any, **unused: Any) -> Any:
        """The kernel written over the namespace `xp`, which gives the op native code for free.

        The interpreter passes NumPy and the compiler a tracer (see `compiler/numpy_like.py` for the
        functions). Branch on attributes, dtypes and ranks, but never on values or sizes.
        """
        raise UnimplementedError.of(f"The op {op.type} is not supported")

    def kernel(self, op: Operation, *inputs: Any, **unused: Any) -> Any:
        """The output, or a sequence of them if the signature has several or a list. Inputs arrive flat.

        An op with Ref inputs gets those variables' values, and returns their new values followed by its
        other outputs. A Ref output is the first variable's new value, and is not returned again.
        """
        return self.formula(np, op, *inputs)

    def run(self, context: Context, op: Operation, *inputs: Any, **unused: Any) -> Any:
        """As `kernel`, for an op that needs its session."""
        return self.kernel(op, *inputs)

    def ready(self, op: Operation, *inputs: Any, **unused: Any) -> bool:
        """False if `run` would now wait, in which case later ops of the same run go first."""
        return True

    def initial_state(self, op: Operation) -> Value:
        """The first state of an op that has one. Its dtype and shape never change."""
        raise NotImplementedError

    def gradient(self, op: Operation, *grads: Any, **unused: Any) -> Any:
        """One gradient (or None) per input, built from ordinary ops, given one per output."""
        raise LookupError(f"No gradient defined for operation '{op.name}', a {op.type} created at {op.where}")

    @cached_property
    def returns_many(self) -> bool:
        """Whether the kernel returns a sequence, rather than one value or nothing."""
        plain = [arg for arg in self.spec.outputs if not arg.is_ref]
        return self.has_state + len(self.spec.refs) + len(plain) > 1 or any(arg.is_list for arg in plain)


class Unsupported(Op):
    """Stands for an op type that we lack, so that a graph loads and fails only if a run needs the op."""

    effect = True

    def __init__(self, type: str) -> None:
        self.type = type


_REGISTRY: dict[str, Op] = {}
_Definition = TypeVar("_Definition", bound="Op | type[Op]")


def register(definition: _Definition) -> _Definition:
    """Add an op type. Decorates a class, or takes an instance for a member of a family."""
    instance: Op = definition() if isinstance(definition, type) else definition  # type: ignore[assignment]
    instance.type = instance.type or type(instance).__name__
    for name in (instance.type, *vars(type(instance)).get("aliases", ()), *vars(instance).get("aliases", ())):
        if _REGISTRY.setdefault(name, instance) is not instance:
            raise ValueError(f"The op type {name} is defined twice")
    return definition


def find(op_type: str) -> Op | None:
    if op_type not in _REGISTRY:
        upward.call("load_all_ops", lambda: op_type in _REGISTRY)
    return _REGISTRY.get(op_type)


def all_definitions() -> dict[str, Op]:
    upward.call("load_all_ops", lambda: False)
    return dict(_REGISTRY)


def require(xp: Any, condition: Any, message: str, *shown: Any) -> None:
    """In a formula: fail with InvalidArgumentError unless all of `condition` holds.

    `shown` are up to three integers for the message's braces. An array of the condition's shape gives the
    largest of its elements that are at fault.
    """
    if xp is not np:
        xp.require(condition, message, *shown)
    elif not np.all(condition):
        values = [np.max(each[~condition]) if np.ndim(each) else each for each in shown]
        raise ValueError(message.format(*values) if shown else message)

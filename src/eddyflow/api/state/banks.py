"""Banks: variables whose name holds an `eddyflow.index`, so that a tensor picks one of many at run time.

A bank is one variable with a leading axis for each index. The code that asked for it gets a `Member`.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.state import bank_names
from eddyflow.api.state.creation import hooks_of
from eddyflow.api.state.hoisting import Hoister
from eddyflow.api.state.variables import Variable, create_once, safe_read
from eddyflow.graph import DType, Loop, Tensor, TensorLike, TensorShape, dtypes, get_default_graph, name_scope, shapes
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import apply

_MEMBER_WRITES = {"Assign": "Update", "AssignAdd": "Add", "AssignSub": "Sub"}


class Index:
    """An integer tensor that can be formatted into a name."""

    def __init__(self, tensor: Tensor, count: int) -> None:
        known = tensor.graph.extras.setdefault(Index, {})
        self.number, self.count = known.setdefault((tensor, count), len(known)), count
        tensor.graph.extras.setdefault("index_tensors", {})[self.number] = tensor
        hooks_of(tensor.graph).create_member = create_member

    def __format__(self, spec: str) -> str:
        match = re.fullmatch(r"(?:0(\d+))?d?", spec)
        if match is None:
            raise ValueError(f"An eddyflow.index takes the formats '{{}}' and '{{:03d}}', not '{{:{spec}}}'")
        return bank_names.token(self.number, self.count, int(match[1] or 0))

    def __str__(self) -> str:
        return format(self)

    __repr__ = __str__


def index(j: Any, count: int) -> Index | int:
    """Let the integer tensor `j`, from 0 to `count - 1`, be formatted into a layer, scope or variable name.

    Each variable under that name becomes a bank of `count` members, of which `j` picks one at run time.
    Use `format`, an f-string or `%s`. A plain integer is returned as it is.
    """
    if isinstance(count, TensorLike) or operator.index(count) < 1:
        raise ValueError(f"count must be a positive Python integer, not {count!r}")
    if not isinstance(j, TensorLike):
        if not 0 <= operator.index(j) < count:
            raise ValueError(f"The index {j} is not in [0, {count})")
        return operator.index(j)
    tensor = convert(j)
    if tensor.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"An index must be an int32 or int64 tensor, not {tensor!r}")
    if not shapes.compatible(tensor.dims, ()):
        raise ValueError(f"An index must be a scalar, not {tensor!r}")
    return Index(tensor, operator.index(count))


def picked_by(name: str) -> list[Tensor]:
    """The tensors behind the indexes in `name`."""
    known = get_default_graph().extras.get("index_tensors", {})
    if any(number not in known for number in bank_names.picks(name)):
        raise ValueError(f"The name '{name}' holds an eddyflow.index of another graph.")
    return [known[number] for number in bank_names.picks(name)]


class Member(Variable):
    """The member of `bank` at `place`. It is read anew at each use."""

    def __init__(self, bank: Variable, place: Sequence[Any]) -> None:
        vars(self).update(vars(bank))
        self.bank, self.place = bank, list(place)

    @property
    def dtype(self) -> DType:
        return self.bank.dtype

    @property
    def shape(self) -> TensorShape:
        return self.bank.shape[len(self.place) :]

    def set_shape(self, shape: Any) -> None:
        self.shape.merge_with(shape)

    def _as_tensor(self) -> Tensor:
        return self._pick(self.bank._as_tensor())

    _as_graph_element = _as_tensor

    def _ref(self) -> Tensor:
        raise TypeError(
            f"A member of the bank '{self.op.name}' can only be read, or written whole with assign, "
            "assign_add and assign_sub. For anything else use the whole bank, `member.bank`."
        )

    def _pick(self, whole: Tensor, name: str | None = None) -> Tensor:
        with name_scope(name, "member", [whole]):
            for position in self.place:
                whole = raw.GatherV2(whole, position, 0)
        whole.set_shape(self.shape)
        return whole

    @property
    def initial_value(self) -> Tensor:
        return self._pick(self.bank.initial_value)

    def initialized_value(self) -> Tensor:
        return self._pick(self.bank.initialized_value())

    def load(self, value: Any, session: Any = None) -> None:
        del value, session  # A member cannot be written by a feed, as the next line says.
        self._ref()

    def write_member(self, op_type: str, *inputs: Any, name: str | None = None) -> Tensor:
        if op_type not in _MEMBER_WRITES:
            self._ref()
        with name_scope(name, op_type, [self.bank]):
            value = convert(inputs[0], self.dtype)
            value = value if value.dims == self.dims else raw.EnsureShape(value, shape=self.dims)
            if len(self.place) == 1:
                return self._pick(apply("Scatter" + _MEMBER_WRITES[op_type], self.bank, self.place[0], value))
            place = raw.Pack([cast(position, dtypes.int64) for position in self.place])
            return self._pick(apply("ScatterNd" + _MEMBER_WRITES[op_type], self.bank, place, value))


def whole(variable: Any) -> Any:
    """The bank of a member; any other variable itself."""
    return variable.bank if isinstance(variable, Member) else variable


def _for_each(counts: tuple[int, ...], make: Callable[[list[Tensor]], Any]) -> Tensor | None:
    """`make(place)` for every place in a bank, stacked along the bank's axes. One loop, whatever the counts."""

    def step(number: Tensor, state: Any) -> tuple[Any, list[Tensor]]:
        value = make([number // math.prod(counts[axis + 1 :]) % count for axis, count in enumerate(counts)])
        if value is not None and not shapes.is_known(value.dims):
            raise ValueError(f"The members of a bank must have a known shape, not {value.shape}")
        return state, [] if value is None else [value]

    _, stacked = counted_loop(math.prod(counts), step, [], "members")
    return raw.Reshape(stacked[0], [*counts, *stacked[0].dims[1:]]) if stacked else None


def map_members(function: Callable[[Tensor], Any], bank: Variable) -> Tensor | None:
    """`function` of each member's value, stacked; None if it gives None."""

    def apply_at(place: list[Tensor]) -> Tensor | None:
        result = function(Member(bank, place))  # type: ignore[arg-type]
        return None if result is None else convert(result)

    return _for_each(bank_names.counts(bank.op.name), apply_at)


def penalty(regularizer: Callable[[Any], Any], variable: Any) -> Any:
    """A regularizer's loss. For a member, that is the sum of the losses of all members of its bank.

    A regularizer that calls this function itself says so with the attribute `covers_banks`.
    """
    if not isinstance(variable, Member) or getattr(regularizer, "covers_banks", False):
        return regularizer(variable)
    losses = map_members(regularizer, variable.bank)
    return None if losses is None else raw.Sum(losses, list(range(len(variable.place))))


def _outside_loops(name: str) -> str:
    """`name` without the scopes of the enclosing loops, which a Python loop would not have added."""
    for block in get_default_graph().building.block.chain():
        loop = block.owner
        if isinstance(loop, Loop) and block is loop.test and name.startswith(loop.name + "/"):
            name = loop.name[: loop.name.rfind("/") + 1] + name[len(loop.name) + 1 :]
    return name


def create_member(kind: type[Variable], name: str, initial_value: Any, options: dict[str, Any]) -> Member:
    """Create the bank for the full name `name`, which holds indexes."""
    graph, picks = get_default_graph(), picked_by(name)
    bank_name = bank_names.bank_name(_outside_loops(name) if graph.get_name_scope() else name)
    counts = bank_names.counts(bank_name)
    if len(dict(bank_names.members(bank_name))) < math.prod(counts):
        raise ValueError(f"Two members of the bank {bank_name} would share a name. Put text between its indexes.")

    def one_member(place: Sequence[Tensor] = ()) -> Tensor:
        if callable(initial_value):
            return convert(initial_value(), options.get("dtype"))
        hoister = Hoister(safe_read)
        hoister.copies.update({pick: cast(position, pick.dtype) for pick, position in zip(picks, place)})
        return hoister.hoist(convert(initial_value, options.get("dtype")), bank_name)

    def all_members() -> Tensor | None:
        if getattr(getattr(initial_value, "func", None), "seed", None) is None:
            return _for_each(counts, one_member)
        # Alone, each member would get the start of the seeded stream. A loop would move along it.
        value = one_member()
        return raw.BroadcastTo(value, [*counts, *value.shape.as_list()])

    with graph.name_scope(None):
        bank = create_once(kind, bank_name, all_members, {**options, "name": bank_name, "shape": None})
    return Member(bank, picks)

"""`for` and `while`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from eddyflow.api.autograph.branches import GetState, SetState, Thunk, if_stmt
from eddyflow.api.autograph.staged_loops import StagedLoop, loop_body
from eddyflow.api.autograph.values import GrowingList, is_tensor, truth
from eddyflow.api.control_flow.branches import cond
from eddyflow.graph import Composite, Tensor, dtypes, get_default_graph, static_value
from eddyflow.graph.function import attempt
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.core.control import passed_on

_ENDLESS = (itertools.count, itertools.cycle, itertools.repeat)


@dataclass
class Counted:
    """Something to loop over whose length is a tensor: `item(i)` for each i below `count`."""

    count: Tensor
    item: Callable[[Tensor], Any]


def counted(iterable: Any) -> Counted | None:
    """The rows of a tensor or the items of a list that has grown. None for anything that Python can loop over."""
    if isinstance(iterable, Counted):
        return iterable
    if isinstance(iterable, GrowingList):
        items = iterable._with_components([iterable.flow])  # As it is now, whatever the body appends.
        return Counted(items.size(), items.__getitem__)
    if isinstance(iterable, Composite) and hasattr(iterable, "nrows"):  # A RaggedTensor.
        return Counted(cast(iterable.nrows(), dtypes.int32), lambda i: iterable[i])  # type: ignore[index]
    if not is_tensor(iterable) or isinstance(iterable, Sized):
        return None
    rows = convert(iterable)
    if rows.op.type == "Range" and rows.dtype.is_integer:
        return _numbers(*rows.op.inputs)
    if rows.dims == ():
        raise TypeError(f"Cannot iterate over the scalar {rows}")
    rows = passed_on(rows) if rows.is_live else rows  # A variable is read once, before the loop.
    return Counted(length(rows), lambda i: raw.ReadRow(rows, i))


def length(rows: Tensor) -> Tensor:
    """The size of the first axis."""
    return convert(rows.dims[0]) if rows.dims and rows.dims[0] is not None else raw.ReadRow(shape_of(rows), 0)


def _numbers(start: Tensor, limit: Tensor, delta: Tensor) -> Counted:
    """A range is counted through, and never stored."""
    start, limit, delta = (passed_on(each) if each.is_live else each for each in (start, limit, delta))
    if static_value(delta) == 1 and static_value(start) == 0:
        return Counted(_as_count(limit), lambda i: cast(i, start.dtype))
    if static_value(delta) == 1:
        return Counted(_as_count(limit - start), lambda i: start + cast(i, start.dtype))
    return Counted(_as_count(-((start - limit) // delta)), lambda i: start + cast(i, start.dtype) * delta)


def _as_count(count: Tensor) -> Tensor:
    """Iterations are numbered in 32 bits, so a greater bound, as in `range(sys.maxsize)`, must not wrap."""
    if count.dtype.base_dtype is dtypes.int32:
        return count
    return cast(raw.Maximum(raw.Minimum(count, dtypes.int32.max), 0), dtypes.int32)


def is_stream(iterable: Any) -> bool:
    """Whether this is a dataset or an iterator over one. Told by its methods, since tf.data imports this package."""
    return hasattr(type(iterable), "output_classes") and any(hasattr(iterable, name) for name in ("get_next", "map"))


def iterator_of(stream: Any) -> Any:
    """An iterator that starts again whenever the current block runs, or `stream` itself if it is an iterator."""
    return stream if hasattr(stream, "get_next") else stream._anonymous_iterator()


def while_stmt(
    test: Thunk, body: Thunk, get_state: GetState, set_state: SetState, names: Sequence[str], _: Mapping[str, Any]
) -> None:
    """A `while`. It runs in Python for as long as its condition is not a tensor."""
    graph = get_default_graph()
    while True:
        with attempt(graph) as undo:
            condition = test()
            if is_tensor(condition):
                undo()  # It is built again in the loop, and its effects must not happen here too.
                break
        if not condition:
            return
        with loop_body():
            body()
    StagedLoop(lambda _i: (truth(test(), "a `while`"), body), get_state, set_state, names).build()


def for_stmt(
    iterable: Any,
    goes_on: Thunk | None,
    body: Callable[[Any], None],
    get_state: GetState,
    set_state: SetState,
    names: Sequence[str],
    _: Mapping[str, Any],
) -> None:
    """A `for`. `goes_on` is false after a `break` or `return`."""

    def count_through(i: Tensor) -> tuple[Tensor, Thunk]:
        assert rows is not None
        more = i < rows.count
        return more if goes_on is None else more & truth(goes_on(), "a `for`"), lambda: body(rows.item(i))

    def read_through(_: Tensor) -> tuple[Tensor, Thunk]:
        element = _next_element(iterator, True if goes_on is None else goes_on())
        return element.has_value(), lambda: body(element.get_value())

    if (rows := counted(iterable)) is not None:
        StagedLoop(count_through, get_state, set_state, names).build()
    elif is_stream(iterable):
        iterator = iterator_of(iterable)
        StagedLoop(read_through, get_state, set_state, names).build()
    else:
        _unroll(iterable, goes_on or (lambda: True), body, (get_state, set_state, names, len(names)))


def _next_element(iterator: Any, wanted: Any) -> Any:
    if not is_tensor(wanted):
        return iterator.get_next_as_optional()
    return cond(wanted, iterator.get_next_as_optional, iterator._no_element)


def _unroll(iterable: Any, goes_on: Thunk, body: Callable[[Any], None], state: tuple[Any, ...]) -> None:
    """Loop in Python. After a `break` on a tensor, each of the remaining iterations lies in a branch."""
    condition = goes_on()
    if not is_tensor(condition) and not condition:
        return
    for item in iterable:
        with loop_body():
            if_stmt(condition, lambda item=item: body(item), lambda: None, *state)  # type: ignore[misc]
        condition = goes_on()
        if not is_tensor(condition):
            if not condition:
                return
        elif isinstance(iterable, _ENDLESS):
            raise TypeError(f"A loop over {iterable!r} cannot be ended by a tensor. Write it as `while True:`.")

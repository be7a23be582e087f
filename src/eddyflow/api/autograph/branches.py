"""`if`, conditional expressions, `and`, `or` and `not`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.autograph import values
from eddyflow.api.autograph.values import GrowingList, Undefined, UndefinedReturnValue, is_tensor, truth
from eddyflow.api.control_flow.structures import DTypeMismatch, as_leaf, components, is_same_kind, own_output, rebuilt
from eddyflow.graph import Composite, Element, Operation, Tensor, dtypes, name_scope, nest
from eddyflow.ops import IndexedSlices, cast, constant, convert, raw
from eddyflow.ops.core.control import BranchBuilder

Thunk = Callable[[], Any]
GetState = Callable[[], tuple[Any, ...]]
SetState = Callable[[Sequence[Any]], None]


def label(name: str) -> str:
    """How an error refers to a variable of rewritten code."""
    return "the return value" if name.startswith("retval_") else f"'{name}'"


class _Merger:
    """Collects the pairs of values that the two arms give, as the results of one If."""

    def __init__(self, builder: BranchBuilder) -> None:
        self.builder = builder
        self._results: tuple[list[Tensor], list[Tensor]] = [], []
        self._outputs: list[Tensor] = []

    def finish(self, predicate: Tensor) -> None:
        op = self.builder.finish(predicate, *self._results)
        self._outputs = [own_output(output, "Merge") for output in op.outputs]

    def add(self, what: str, a: Any, b: Any) -> Thunk:
        """Returns a function that gives the merged value once the If is finished."""
        if a is b or (type(a) is type(b) and isinstance(a, (*values.NUMBERS, str, bytes)) and a == b):
            return lambda: a
        if isinstance(a, UndefinedReturnValue) or isinstance(b, UndefinedReturnValue):
            return self._add_one_sided(a, b)
        if {type(a), type(b)} <= {list, GrowingList} and not (type(a) is type(b) is list and len(a) == len(b)):
            return self._add_leaves(what, *self._as_growing(what, a, b))
        if not nest.is_nested(a) and not nest.is_nested(b):
            return self._add_leaves(what, a, b)
        try:
            nest.assert_same_structure(a, b, check_types=False)
        except ValueError:
            raise ValueError(f"The two branches must give {what} one structure, but give {a!r} and {b!r}") from None
        parts = [self.add(what, *pair) for pair in zip(nest.flatten(a), nest.flatten(b))]
        return lambda: nest.pack_sequence_as(a, [part() for part in parts])

    def _add_one_sided(self, a: Any, b: Any) -> Thunk:
        """One arm has returned. The other gives fillers."""
        returned_when = isinstance(b, UndefinedReturnValue)
        result = a if returned_when else b
        parts: list[Thunk] = []
        for leaf in nest.flatten(result):
            if not values.can_be_tensor(leaf):
                parts.append(lambda leaf=leaf: leaf)  # type: ignore[misc]
                continue
            with self.builder.arm(returned_when):
                given = as_leaf(leaf)
            with self.builder.arm(not returned_when):
                (other,) = rebuilt([given], [values.filler(part) for part in components([given])])
            pair = (given, other) if returned_when else (other, given)
            parts.append(self._add_results(given, *pair, untyped=values.is_untyped(leaf)))
        return lambda: nest.pack_sequence_as(result, [part() for part in parts])

    def _as_growing(self, what: str, a: Any, b: Any) -> list[GrowingList]:
        elements: list[Element] = []
        for taken_when, items in ((True, a), (False, b)):
            if isinstance(items, GrowingList):
                elements.insert(0, items.flow.element)
            elif items:
                with self.builder.arm(taken_when):
                    elements.append(values.element_for(what, items))
        found = []
        for taken_when, items in ((True, a), (False, b)):
            with self.builder.arm(taken_when):
                found.append(items if isinstance(items, GrowingList) else GrowingList(elements[0], items))
                found[-1].allow(elements[-1].dims)
                found[-1].allow(elements[0].dims)
        return found

    def _add_leaves(self, what: str, a: Any, b: Any) -> Thunk:
        if not all(values.can_be_tensor(leaf) or isinstance(leaf, Operation) for leaf in (a, b)):
            raise ValueError(
                f"The condition is a tensor, so {what} must be one in both branches or the same in both, "
                f"but is {a!r} in one and {b!r} in the other."
            )
        untyped = values.is_untyped(a) and values.is_untyped(b)
        typed = [leaf for leaf in (a, b) if values.is_tensor(leaf) and not values.is_untyped(leaf)]
        dtype = typed[0].dtype.base_dtype if typed else None
        if dtype is None and untyped and float in (type(a), type(b)):
            dtype = dtypes.float32
        is_dense = isinstance(a, IndexedSlices) != isinstance(b, IndexedSlices)
        pair = []
        for taken_when, leaf in ((True, a), (False, b)):
            with self.builder.arm(taken_when):
                if isinstance(leaf, Operation):
                    with leaf.graph.control_dependencies([leaf]):
                        leaf = constant(taken_when)
                elif is_dense or not isinstance(leaf, Composite):
                    leaf = convert(leaf) if dtype is None else values.as_type(leaf, dtype)
            pair.append(leaf)
        if not is_same_kind(*pair):
            raise DTypeMismatch(f"The two branches must give {what} one type, but give {pair[0]} and {pair[1]}")
        template = pair[0]._either(pair[1]) if isinstance(pair[0], Composite) else pair[0]
        return self._add_results(template, pair[0], pair[1], untyped)

    def _add_results(self, template: Any, a: Any, b: Any, untyped: bool) -> Thunk:
        start = len(self._results[0])
        self._results[0].extend(components([a]))
        self._results[1].extend(components([b]))

        def merged() -> Any:
            (value,) = rebuilt([template], self._outputs[start:])
            if untyped:
                values.mark_untyped(value)
            return value

        return merged


def if_stmt(
    condition: Any,
    body: Thunk,
    orelse: Thunk,
    get_state: GetState,
    set_state: SetState,
    names: Sequence[str],
    used: int,
) -> None:
    """An `if`. The state is the variables that it assigns, of which the first `used` are read afterwards."""
    if not is_tensor(condition):
        (body if condition else orelse)()
        return
    graph, before = condition.graph, get_state()
    predicate = truth(condition, "an `if`")
    # The arms are built in the user's own name scope, which decides the names of variables and summaries.
    builder = BranchBuilder(graph, graph.unique_name("cond"))
    given, found = [], []
    for taken_when, arm in ((True, body), (False, orelse)):
        given.append([values.private_copy(value) for value in before])
        set_state(given[-1])
        with builder.arm(taken_when):
            arm()
        found.append([values.unwrapped(value) for value in get_state()])
    with graph.name_scope(builder.branch.name + "/"):
        merger = _Merger(builder)
        parts = [_merged(merger, name, a, b, k < used) for k, (name, a, b) in enumerate(zip(names, *found))]
        merger.finish(predicate)
    after = [part() for part in parts]
    for k, original in enumerate(before):
        changed_in_place = given[0][k] is not original and all(found[arm][k] is given[arm][k] for arm in (0, 1))
        if changed_in_place and not isinstance(after[k], Undefined):
            after[k] = values.written_back(original, after[k])
    set_state(after)


def _merged(merger: _Merger, name: str, a: Any, b: Any, is_used: bool) -> Thunk:
    if a is not b and (isinstance(a, Undefined) or isinstance(b, Undefined)):
        reason = f"'{name}' is assigned in only one branch of an `if` on a tensor. Give it a value before the `if`."
        if not name.isidentifier():  # Reading an attribute or item cannot be checked later.
            raise ValueError(reason)
        return lambda: Undefined(name, reason)
    try:
        return merger.add(label(name), a, b)
    except (TypeError, ValueError) as error:
        if is_used:
            raise
        undefined = Undefined(name, str(error))  # A closure or a caller may still read it.
        return lambda: undefined


def _choose(condition: Any, if_true: Thunk, if_false: Thunk, role: str) -> Any:
    graph, predicate = condition.graph, truth(condition, role)
    builder = BranchBuilder(graph, graph.unique_name("cond"))
    with builder.arm(True):
        a = if_true()
    with builder.arm(False):
        b = if_false()
    with name_scope(builder.branch.name + "/", values=[predicate]):
        merger = _Merger(builder)
        result = merger.add(f"the value of {role}", a, b)
        merger.finish(predicate)
    return result()


def if_exp(condition: Any, if_true: Thunk, if_false: Thunk, source: str) -> Any:
    """`if_true() if condition else if_false()`, where `source` is the condition's text."""
    if is_tensor(condition):
        return _choose(condition, if_true, if_false, f"`... if {source} else ...`")
    return if_true() if condition else if_false()


def and_(first: Thunk, second: Thunk) -> Any:
    """`first() and second()`. On a tensor too, the second is computed only if it is needed."""
    a = first()
    if not is_tensor(a):
        return a and second()
    return _choose(a, lambda: _second_operand(a, second(), "`and`"), lambda: a, "`and`")


def or_(first: Thunk, second: Thunk) -> Any:
    """`first() or second()`. On a tensor too, the second is computed only if it is needed."""
    a = first()
    if not is_tensor(a):
        return a or second()
    return _choose(a, lambda: a, lambda: _second_operand(a, second(), "`or`"), "`or`")


def _second_operand(first: Any, second: Any, role: str) -> Any:
    """Where only one operand is a bool, the result can only be meant as a condition. It takes the first one's type."""
    is_bool = second.dtype.base_dtype is dtypes.bool if is_tensor(second) else isinstance(second, bool)
    if first.dtype.base_dtype is dtypes.bool:
        return truth(second, role) if is_tensor(second) else bool(second)
    return cast(second, first.dtype) if is_bool else second


def not_(value: Any) -> Any:
    """`not value`, elementwise for a tensor of bools."""
    if not is_tensor(value):
        return not value
    is_bool = value.dtype.base_dtype is dtypes.bool and not isinstance(value, GrowingList)
    return raw.LogicalNot(value if is_bool else truth(value, "`not`"))


def assert_stmt(condition: Any, message: Thunk) -> None:
    """An `assert`, which for a tensor is checked when the graph runs."""
    if is_tensor(condition):
        text = message()
        raw.Assert(truth(condition, "an `assert`"), ["Assertion failed" if text is None else text])
    elif __debug__ and not condition:
        text = message()
        raise AssertionError() if text is None else AssertionError(text)

"""The values that Python variables hold while a statement is staged: no value, numbers that need a type, and lists."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from eddyflow.graph import Composite, DType, Element, Graph, Tensor, TensorLike, dtypes, get_default_graph, shapes
from eddyflow.ops import cast, constant, convert, raw
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import passed_on

NUMBERS = (bool, int, float, complex)


class Undefined:
    """Held by a variable that has not been assigned, or that `reason` says may not have been."""

    def __init__(self, name: str, reason: str | None = None) -> None:
        self.name, self.reason = name, reason

    def fail(self) -> NoReturn:
        """Raise the error for reading the variable."""
        if self.reason is None:
            raise UnboundLocalError(f"'{self.name}' is used before it is assigned")
        raise ValueError(self.reason)

    def __repr__(self) -> str:
        return f"<{self.reason or f'{self.name} is not assigned'}>"


class UndefinedReturnValue:
    """The result of a function that has not returned yet. Nothing reads it, so any value may stand for it."""


class GrowingList(Composite, TensorLike):
    """A Python list whose length depends on tensors. Used as a tensor, it is its items stacked."""

    def __init__(self, element: Element, items: Iterable[Any] = ()) -> None:
        self.flow: Tensor = raw.ListNew(0, element=element, growable=True)
        self.extend(items)

    @property
    def dtype(self) -> DType:
        return self.flow.element.dtype

    @property
    def graph(self) -> Graph:
        return self.flow.graph

    def append(self, value: Any) -> None:
        """Add a tensor of the list's type at the end."""
        item = convert(value, preferred_dtype=self.dtype)
        if item.dtype.base_dtype is not self.dtype:
            raise TypeError(f"This list holds {self.dtype.name} tensors, so {item} cannot be appended to it.")
        self.allow(item.dims)
        self.flow = raw.ListSet(self.flow, self.size(), item)

    def extend(self, values: Iterable[Any]) -> None:
        """Append each of `values`."""
        for value in values:
            self.append(value)

    def __iadd__(self, values: Iterable[Any]) -> GrowingList:
        self.extend(values)
        return self

    def __add__(self, values: Iterable[Any]) -> GrowingList:
        return copy.copy(self).__iadd__(values)

    def allow(self, dims: shapes.Dims) -> None:
        """Let the items have this shape too."""
        wider = shapes.widen(self.flow.element.dims, dims)
        if wider != self.flow.element.dims:
            self.flow = passed_on(self.flow)
            self.flow.element = Element(self.dtype, wider)

    def size(self) -> Tensor:
        """The number of items."""
        return raw.ListSize(self.flow)

    def __getitem__(self, key: Any) -> Tensor:
        if isinstance(key, slice):
            return self._as_tensor()[key]
        index = cast(key, dtypes.int32)
        return lists.get(self.flow, raw.SelectV2(index < 0, index + self.size(), index))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} can be indexed, looped over by `for`, or given to len, tf.stack or tf.concat.")

    def __repr__(self) -> str:
        return "<a list whose length depends on a tensor>"

    def _as_tensor(self) -> Tensor:
        return lists.stack(self.flow)

    def _components(self) -> list[Tensor]:
        return [self.flow]

    def _with_components(self, tensors: list[Tensor]) -> GrowingList:
        other = copy.copy(self)
        (other.flow,) = tensors
        return other


def load(value: Any) -> Any:
    """What reading a variable gives."""
    if isinstance(value, Undefined):
        value.fail()
    return unwrapped(value)


def unwrapped(value: Any) -> Any:
    """A list that has grown in a staged statement holds just its GrowingList, for those who still refer to it."""
    if type(value) is list and len(value) == 1 and isinstance(value[0], _Successor):
        return value[0].grown
    return value


class _Successor:
    def __init__(self, grown: GrowingList) -> None:
        self.grown = grown

    def __repr__(self) -> str:
        return "<a list that grew in a loop or branch on tensors; stack it in the function that appends to it>"


def private_copy(value: Any) -> Any:
    """A list that one branch or iteration may change in place, without the others seeing it."""
    value = unwrapped(value)
    return copy.copy(value) if type(value) in (list, GrowingList) else value


def written_back(original: Any, changed: Any) -> Any:
    """The list `original`, now holding what became of its private copies."""
    original = unwrapped(original)
    if isinstance(original, GrowingList):
        undone: Any = original.flow
        original.graph.journal.on_rollback(lambda: setattr(original, "flow", undone))
        original.flow = changed.flow
        return original
    undone = list(original)
    get_default_graph().journal.on_rollback(lambda: original.__setitem__(slice(None), undone))
    original[:] = [_Successor(changed)] if isinstance(changed, GrowingList) else changed
    return unwrapped(original)


def element_for(what: str, items: list[Any]) -> Element:
    """What a list must allow in order to hold all of `items`."""
    if not all(can_be_tensor(item) or isinstance(item, (list, tuple)) for item in items):
        raise TypeError(f"The length of {what} depends on a tensor, so it can hold only tensors, not {items!r}")
    typed = [item for item in items if isinstance(item, TensorLike)]
    first = convert(typed[0]) if typed else convert(items)[0]
    dims = first.dims
    for item in typed:
        dims = shapes.widen(dims, convert(item).dims)
    return Element(first.dtype.base_dtype, dims)


def can_be_tensor(value: Any) -> bool:
    """Whether a loop or branch can carry this leaf of a variable's value."""
    return isinstance(value, (TensorLike, Composite, np.ndarray, np.generic, str, bytes, *NUMBERS))


def is_tensor(value: Any) -> bool:
    """Whether a statement about this value must be staged."""
    return isinstance(value, TensorLike)


def truth(value: Any, role: str) -> Tensor:
    """A scalar bool that holds when Python would take the value for true."""
    tensor = value.size() if isinstance(value, GrowingList) else convert(value)
    if shapes.element_count(tensor.dims) not in (1, None):
        raise ValueError(f"The condition of {role} must be a scalar, but is {tensor}. Use tf.reduce_all or tf.where.")
    if tensor.dims != ():
        tensor = raw.Reshape(tensor, np.zeros(0, np.int32))
    if tensor.dtype.base_dtype is dtypes.bool:
        return tensor
    return raw.NotEqual(tensor, b"" if tensor.dtype.base_dtype is dtypes.string else 0)


def filler(like: Tensor) -> Tensor:
    """A cheap tensor of the type of `like`, for a path on which nothing will read it."""
    if like.element is not None:
        return raw.ListNew(0, element=like.element, growable=True)
    zero = np.array(b"" if like.dtype.base_dtype is dtypes.string else 0, like.dtype.numpy)
    sizes = constant(np.array([size or 0 for size in like.dims or ()], np.int32))
    tensor = raw.Fill(sizes, zero)
    tensor.dims = like.dims
    return tensor


def mark_untyped(tensor: Tensor) -> None:
    """Note that an integer tensor only ever holds Python integers, so that it may yet become another type."""
    if tensor.dtype.is_integer:
        tensor.graph.extras.setdefault(mark_untyped, set()).add(tensor)


def is_untyped(value: Any) -> bool:
    """Whether the value is a Python number, or a tensor that `mark_untyped` has noted."""
    if isinstance(value, Tensor):
        return value in value.graph.extras.get(mark_untyped, ())
    return type(value) in NUMBERS


def as_type(value: Any, dtype: DType) -> Tensor:
    """`value` as a tensor: of type `dtype` if it has no type of its own and fits."""
    if isinstance(value, Tensor) and is_untyped(value) and dtype.kind in "ifc":
        return cast(value, dtype)
    return convert(value, preferred_dtype=dtype)

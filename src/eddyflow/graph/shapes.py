"""Static shapes: plain tuples (`Dims`) inside the engine, TensorShape and Dimension for users."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from eddyflow.graph import upward

# A tuple of sizes with None for an unknown size, or None for an unknown rank. Typed as Any because
# shape rules index it after checks that mypy cannot follow.
Dims = Any


def is_known(dims: Dims) -> bool:
    return dims is not None and None not in dims


def element_count(dims: Dims) -> int | None:
    return math.prod(dims) if is_known(dims) else None


def show(dims: Dims) -> str:
    if dims is None:
        return "<unknown>"
    sizes = ["?" if size is None else str(size) for size in dims]
    return f"({sizes[0]},)" if len(sizes) == 1 else f"({', '.join(sizes)})"


def compatible(a: Dims, b: Dims) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def merge(a: Dims, b: Dims) -> Dims:
    """All that is known of a shape that is both `a` and `b`."""
    if not compatible(a, b):
        raise ValueError(f"Shapes {show(a)} and {show(b)} are incompatible")
    if a is None or b is None:
        return b if a is None else tuple(a)
    return tuple(y if x is None else x for x, y in zip(a, b))


def merge_size(a: int | None, b: int | None) -> int | None:
    if a is not None and b is not None and a != b:
        raise ValueError(f"Dimensions must be equal, but are {a} and {b}")
    return b if a is None else a


def widen(a: Dims, b: Dims) -> Dims:
    """All that is known of a shape that is either `a` or `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def with_rank(dims: Dims, rank: int) -> Dims:
    if dims is not None and len(dims) != rank:
        raise ValueError(f"Shape {show(dims)} must have rank {rank}")
    return (None,) * rank if dims is None else tuple(dims)


def broadcast(a: Dims, b: Dims) -> Dims:
    if a is None or b is None:
        return None
    if a == b:
        return a
    rank = max(len(a), len(b))
    pairs = zip((1,) * (rank - len(a)) + tuple(a), (1,) * (rank - len(b)) + tuple(b))
    return tuple(y if x == 1 else x if y == 1 else merge_size(x, y) for x, y in pairs)


def checked_axis(axis: Any, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"Axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def _size(value: Any) -> int | None:
    if isinstance(value, Dimension):
        return value.value
    if value is None:
        return None
    size = int(value)
    if size != value and not isinstance(value, (str, bytes)):
        raise ValueError(f"Ambiguous dimension: {value}")
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0")
    return size


def as_dims(shape: Any) -> Dims:
    """Dims from a TensorShape, its protobuf, a sequence of sizes, one size, or None."""
    if shape is None:
        return None
    if isinstance(shape, TensorShape):
        return shape.sizes
    if hasattr(shape, "unknown_rank"):
        return None if shape.unknown_rank else tuple(None if d.size < 0 else d.size for d in shape.dim)
    try:
        sizes = iter(shape)
    except TypeError:
        return (_size(shape),)
    return tuple(_size(size) for size in sizes)


def _lifted(function: Callable[[int, int], Any], wrap: bool = True, swap: bool = False) -> Any:
    """An operator of Dimension, whose result is unknown if an operand is."""

    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, _size(other)
        except (TypeError, ValueError):
            return NotImplemented
        result = None if a is None or b is None else function(b, a) if swap else function(a, b)
        return Dimension(result) if wrap else result

    return method


class Dimension:
    """One size of a TensorShape, which may be unknown."""

    def __init__(self, value: Any) -> None:
        self.value: Any = _size(value)

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, swap=True)
    __floordiv__, __rfloordiv__ = _lifted(operator.floordiv), _lifted(operator.floordiv, swap=True)
    __mod__, __rmod__ = _lifted(operator.mod), _lifted(operator.mod, swap=True)
    __eq__, __ne__ = _lifted(operator.eq, wrap=False), _lifted(operator.ne, wrap=False)
    __lt__, __le__ = _lifted(operator.lt, wrap=False), _lifted(operator.le, wrap=False)
    __gt__, __ge__ = _lifted(operator.gt, wrap=False), _lifted(operator.ge, wrap=False)

    def __int__(self) -> int:
        if self.value is None:
            raise TypeError("An unknown dimension has no integer value; use tf.shape to get it at run time")
        return self.value

    __index__ = __int__

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        return compatible((self.value,), (_size(other),))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def merge_with(self, other: Any) -> Dimension:
        return Dimension(merge_size(self.value, _size(other)))


class TensorShape:
    """What is known of a tensor's shape before it runs."""

    # TensorFlow 2's behaviour: items are integers and None. Our own code must suit both, so it reads `sizes`,
    # `dims` or `dimension` in place of an item.
    gives_plain_sizes = False

    def __init__(self, dims: Any) -> None:
        self.sizes: Dims = as_dims(dims)

    @property
    def dims(self) -> Any:
        return None if self.sizes is None else [Dimension(size) for size in self.sizes]

    _dims = dims

    @property
    def rank(self) -> Any:
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    def _known(self) -> Dims:
        if self.sizes is None:
            raise ValueError("The rank of this shape is unknown, so it has no length and no list of sizes")
        return self.sizes

    def as_list(self) -> list[Any]:
        return list(self._known())

    def as_proto(self) -> Any:
        return upward.call("shape_proto", self.sizes)

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known()) if self.gives_plain_sizes else map(Dimension, self._known())

    def dimension(self, axis: int) -> Dimension:
        """The size of one axis, which is unknown if the rank is."""
        return Dimension(None if self.sizes is None else self.sizes[axis])

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self.dimension(key).value if self.gives_plain_sizes else self.dimension(key)
        if self.sizes is not None:
            return TensorShape(self.sizes[key])
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        return TensorShape(None if key.stop is None or key.stop < 0 or start < 0 else [None] * (key.stop - start))

    def num_elements(self) -> int | None:
        return element_count(self.sizes)

    def is_fully_defined(self) -> bool:
        return is_known(self.sizes)

    def is_compatible_with(self, other: Any) -> bool:
        return compatible(self.sizes, as_dims(other))

    def merge_with(self, other: Any) -> TensorShape:
        return TensorShape(merge(self.sizes, as_dims(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(widen(self.sizes, as_dims(other)))

    def concatenate(self, other: Any) -> TensorShape:
        tail = as_dims(other)
        return TensorShape(None if self.sizes is None or tail is None else self.sizes + tail)

    __add__ = __concat__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def with_rank(self, rank: int | None) -> TensorShape:
        return self if rank is None else TensorShape(with_rank(self.sizes, rank))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.sizes is not None and len(self.sizes) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.sizes is not None and len(self.sizes) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        self.with_rank(TensorShape(other).rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __eq__(self, other: object) -> bool:
        """As in TensorFlow 1, an unknown size equals no other, but two unknown ranks are equal. In 2, sizes are too."""
        try:
            theirs = as_dims(other)
        except (TypeError, ValueError):
            return NotImplemented
        return self is other or (self.sizes == theirs and (self.gives_plain_sizes or None not in (theirs or ())))

    def __repr__(self) -> str:
        if self.gives_plain_sizes and self.sizes is not None:
            return f"TensorShape({list(self.sizes)})"
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        return str(self.sizes) if self.gives_plain_sizes and self.sizes is not None else show(self.sizes)

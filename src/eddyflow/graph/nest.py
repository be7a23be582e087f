"""Nested lists, tuples, named tuples and dicts. Dicts are walked in the order of their sorted keys."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any


def is_nested(value: Any) -> bool:
    """Whether a value is a structure that holds others, such as a list, tuple or dict, and not a leaf."""
    return _is_container(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _is_container(kind: type) -> bool:
    if issubclass(kind, (str, bytes, range)):
        return False
    return issubclass(kind, (Sequence, Mapping, collections.abc.MappingView)) or hasattr(kind, "__attrs_attrs__")


def children(structure: Any) -> list[tuple[Any, Any]]:
    """The keys and items one level down."""
    if isinstance(structure, Mapping):
        try:
            return [(key, structure[key]) for key in sorted(structure)]
        except TypeError:
            raise TypeError("A dict in a nest must have keys that can be sorted") from None
    if hasattr(type(structure), "__attrs_attrs__"):
        return [(field.name, getattr(structure, field.name)) for field in structure.__attrs_attrs__]
    return list(zip(getattr(structure, "_fields", range(len(structure))), structure))


def like(structure: Any, items: list[Any]) -> Any:
    """A container of the same kind as `structure`, holding `items` in the order of `children`."""
    kind: Any = type(structure)
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), items))
        pairs = [(key, by_key[key]) for key in structure]
        return kind(structure.default_factory, pairs) if isinstance(structure, collections.defaultdict) else kind(pairs)
    if hasattr(structure, "_fields") or hasattr(kind, "__attrs_attrs__"):
        return kind(*items)
    return items if isinstance(structure, collections.abc.MappingView) else kind(items)


def flatten(structure: Any) -> list[Any]:
    if not is_nested(structure):
        return [structure]
    items = structure if type(structure) in (list, tuple) else [child for _, child in children(structure)]
    return [leaf for item in items for leaf in flatten(item)]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    if not is_nested(flat_sequence):
        raise TypeError("flat_sequence must be a sequence")
    wanted = len(flatten(structure))
    if wanted != len(flat_sequence):
        raise ValueError(
            f"Could not pack a sequence of {len(flat_sequence)} elements into a structure of {wanted}: {structure!r}"
        )
    return _packed(structure, iter(flat_sequence))


def _packed(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    if type(structure) in (list, tuple):
        return type(structure)([_packed(item, leaves) for item in structure])
    return like(structure, [_packed(child, leaves) for _, child in children(structure)])


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    def fail(kind: type[Exception], reason: str) -> None:
        raise kind(f"The two structures are nested differently: {reason}.\n  First: {nest1!r}\n  Second: {nest2!r}")

    def compare(a: Any, b: Any) -> None:
        if is_nested(a) != is_nested(b):
            fail(ValueError, "one has a sequence where the other has a single value")
        if not is_nested(a):
            return
        if check_types and not _same_kind(a, b):
            fail(TypeError, f"one has a {type(a).__name__} where the other has a {type(b).__name__}")
        first, second = children(a), children(b)
        if len(first) != len(second):
            fail(ValueError, f"one has {len(first)} elements where the other has {len(second)}")
        if isinstance(a, Mapping) and isinstance(b, Mapping) and set(a) != set(b):
            fail(ValueError, "their dicts have different keys")
        for (_, x), (_, y) in zip(first, second):
            compare(x, y)

    compare(nest1, nest2)


def is_same_structure(a: Any, b: Any) -> bool:
    try:
        assert_same_structure(a, b, check_types=False)
    except ValueError:
        return False
    return True


def _same_kind(a: Any, b: Any) -> bool:
    if hasattr(a, "_fields") and hasattr(b, "_fields"):
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    return type(a) is type(b) or any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, Mapping))


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    if not callable(func):
        raise TypeError(f"func must be callable, not {func!r}")
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in zip(*map(flatten, structure))])


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """The parts of `input_tree` that lie where `shallow_tree` has its leaves."""
    if not is_nested(shallow_tree):
        return [input_tree]
    if not is_nested(input_tree):
        raise TypeError(f"Expected a sequence like {shallow_tree!r}, but got {input_tree!r}")
    shallow, deep = children(shallow_tree), children(input_tree)
    if len(shallow) != len(deep):
        raise ValueError(f"Expected {len(shallow)} elements like {shallow_tree!r}, but got {input_tree!r}")
    return [leaf for (_, a), (_, b) in zip(shallow, deep) for leaf in flatten_up_to(a, b)]

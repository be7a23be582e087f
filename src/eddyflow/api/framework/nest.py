"""`tf.nest`, and the larger private `nest` module that many programs import."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eddyflow.graph import Composite, nest
from eddyflow.graph.nest import is_nested

is_sequence = is_nested
_sequence_like = nest.like

Path = tuple[Any, ...]


def is_sequence_or_composite(o: Any) -> bool:
    """Whether the value is a nested structure, or a value made of tensors such as a SparseTensor."""
    return is_nested(o) or isinstance(o, Composite)


def _is_namedtuple(instance: Any, strict: bool = False) -> bool:
    """Whether the value is an instance of a named tuple. With `strict`, one of a subclass does not count."""
    if strict and type(instance).__base__ is not tuple:
        return False
    return isinstance(instance, tuple) and hasattr(instance, "_fields")


def _expanded(structure: Any, expand_composites: bool) -> Any:
    """`structure`, with each composite replaced by the tuple of its tensors if asked."""
    if not expand_composites:
        return structure
    return nest.map_structure(lambda x: tuple(x._components()) if isinstance(x, Composite) else x, structure)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves of a nested structure as a list. A dict's come in the order of its sorted keys."""
    return nest.flatten(_expanded(structure, expand_composites))


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A structure like `structure` whose leaves are the items of `flat_sequence`."""
    packed = nest.pack_sequence_as(_expanded(structure, expand_composites), flat_sequence)
    if not expand_composites:
        return packed
    pairs = zip(nest.flatten(structure), nest.flatten_up_to(structure, packed))
    return nest.pack_sequence_as(
        structure, [old._with_components(list(new)) if isinstance(old, Composite) else new for old, new in pairs]
    )


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    """Raise an error if the two arguments differ in anything but their leaves."""
    nest.assert_same_structure(_expanded(nest1, expand_composites), _expanded(nest2, expand_composites), check_types)


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    """A structure like the given ones, with `func` applied to their corresponding leaves."""
    mapped = nest.map_structure(
        func, *(_expanded(each, expand_composites) for each in structure), check_types=check_types
    )
    if not expand_composites:
        return mapped
    return pack_sequence_as(structure[0], nest.flatten_up_to(_expanded(structure[0], True), mapped), True)


def _walk(shallow: Any, deep: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The path to each leaf of `shallow`, and what `deep` holds there."""
    if not is_nested(shallow):
        yield path, deep
        return
    for (key, mine), (_, theirs) in zip(nest.children(shallow), nest.children(deep)):
        yield from _walk(
            mine, deep[key] if isinstance(shallow, Mapping) and isinstance(deep, Mapping) else theirs, (*path, key)
        )


def assert_shallow_structure(
    shallow_tree: Any,
    input_tree: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    check_subtrees_length: bool = True,
) -> None:
    """Raise an error unless the second structure is nested as the first is, as deep as the first goes."""
    shallow, deep = _expanded(shallow_tree, expand_composites), _expanded(input_tree, expand_composites)
    if not is_nested(shallow):
        return
    if not is_nested(deep):
        raise TypeError(f"The shallow structure has a sequence where the input has a {type(deep)}.")
    if check_types and not (isinstance(deep, type(shallow)) or nest._same_kind(shallow, deep)):
        raise TypeError(f"The input has a {type(deep)} where the shallow structure has a {type(shallow)}.")
    mine, theirs = nest.children(shallow), nest.children(deep)
    if len(theirs) < len(mine) or (check_subtrees_length and len(theirs) != len(mine)):
        raise ValueError(
            f"The sequences differ in length: {len(theirs)} in the input, {len(mine)} in the shallow structure."
        )
    if isinstance(shallow, Mapping) and isinstance(deep, Mapping):
        if missing := set(shallow) - set(deep):
            raise ValueError(f"The input lacks the keys {sorted(missing)} of the shallow structure.")
        theirs = [(key, deep[key]) for key, _ in mine]
    for (_, a), (_, b) in zip(mine, theirs):
        assert_shallow_structure(a, b, check_types, False, check_subtrees_length)


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any,
    input_tree: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    check_subtrees_length: bool = True,
) -> list[tuple[Path, Any]]:
    """As `flatten_up_to`, with each part as `(path, part)`."""
    assert_shallow_structure(shallow_tree, input_tree, check_types, expand_composites, check_subtrees_length)
    return list(_walk(_expanded(shallow_tree, expand_composites), _expanded(input_tree, expand_composites)))


def flatten_up_to(shallow_tree: Any, input_tree: Any, *options: bool, **named: bool) -> list[Any]:
    """The parts of the second structure that lie at the leaves of the first, as a list."""
    return [part for _, part in flatten_with_tuple_paths_up_to(shallow_tree, input_tree, *options, **named)]


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[tuple[Path, Any]]:
    """Each leaf as `(path, leaf)`, with the path as a tuple of keys and positions."""
    structure = _expanded(structure, expand_composites)
    return list(_walk(structure, structure))


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    """Each leaf as `(path, leaf)`, with the path's keys joined into one string."""
    return [
        (separator.join(map(str, path)), leaf) for path, leaf in flatten_with_tuple_paths(structure, expand_composites)
    ]


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[Path]:
    """The path of each leaf as a tuple, in the order of `flatten`."""
    return (path for path, _ in flatten_with_tuple_paths(nest, expand_composites))


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool
) -> Any:
    """As `map_structure_up_to`, but `func` first gets each part's path as a tuple."""
    if not inputs:
        raise ValueError("Cannot map over no sequences")
    columns = [flatten_with_tuple_paths_up_to(shallow_tree, tree, **options) for tree in inputs]
    results = [func(row[0][0], *(part for _, part in row)) for row in zip(*columns)]
    return pack_sequence_as(shallow_tree, results, options.get("expand_composites", False))


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool) -> Any:
    """As `map_structure`, but going only as deep as the first structure does."""
    return map_structure_with_tuple_paths_up_to(shallow_tree, lambda _, *parts: func(*parts), *inputs, **options)


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **options: bool) -> Any:
    """As `map_structure`, but `func` first gets each leaf's path as a tuple."""
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **options)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **options: bool) -> Any:
    """As `map_structure`, but `func` first gets each leaf's path as a string."""
    return map_structure_with_tuple_paths(
        lambda path, *leaves: func("/".join(map(str, path)), *leaves), *structure, **options
    )


def flatten_dict_items(dictionary: Any) -> dict[Any, Any]:
    """A dict whose keys and values are matching nests, as a dict from leaf to leaf."""
    if not isinstance(dictionary, Mapping):
        raise TypeError("input must be a dictionary")
    flat: dict[Any, Any] = {}
    for keys, values in dictionary.items():
        leaves = nest.flatten(values) if is_nested(keys) else [values]
        for key, value in zip(nest.flatten(keys), leaves, strict=True):
            if key in flat:
                raise ValueError(f"The key {key} would occur twice in the flattened dict.")
            flat[key] = value
    return flat


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """A nest of bools that ends wherever `traverse_fn` says not to go deeper."""
    structure = _expanded(structure, expand_composites)
    answer = traverse_fn(structure)
    if isinstance(answer, bool) and not (answer and is_nested(structure)):
        return answer
    if not is_nested(structure) or not (answer is True or is_nested(answer)):
        raise TypeError(f"traverse_fn must return a bool, or one bool per item of a sequence, not {answer!r}")
    items = [item for _, item in nest.children(structure)]
    flags = [True] * len(items) if answer is True else [flag for _, flag in nest.children(answer)]
    if len(flags) != len(items) or not all(isinstance(flag, bool) for flag in flags):
        raise TypeError(f"traverse_fn must return one bool per item of {structure!r}, not {answer!r}")
    return nest.like(
        structure, [flag and get_traverse_shallow_structure(traverse_fn, item) for flag, item in zip(flags, items)]
    )

"""What datasets do to their elements, as functions from iterators to iterators.

An element is a flat tuple of values, in which a sparse tensor takes three places. An error in one element must not
end a stream, since the user may catch it and go on, so no stream here is a bare generator or an `islice`.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import errors

Stream = Iterator[Any]
ELEMENT_ERRORS = (errors.OpError, ValueError, TypeError)


def resumable(body: Callable[[], Stream]) -> Stream:
    """The items of the generator `body()`, which is started again after an error. It keeps its state outside."""
    running = body()

    def step() -> Any:
        nonlocal running
        try:
            return next(running, None)
        except BaseException:
            running = body()
            raise

    return iter(step, None)


def chained(streams: Iterator[Stream]) -> Stream:
    current: Stream = iter(())

    def body() -> Stream:
        nonlocal current
        yield from current
        for current in streams:  # noqa: B020
            yield from current

    return resumable(body)


def repeated(start: Callable[[], Stream], count: int) -> Stream:
    """`count` passes, or if that is negative, passes until one is empty."""
    current: Stream = iter(())
    passes, empty = 0, False

    def body() -> Stream:
        nonlocal current, passes, empty
        while True:
            for item in current:
                empty = False
                yield item
            if passes == count or (empty and count < 0):
                return
            current, passes, empty = start(), passes + 1, True

    return resumable(body)


def sliced(source: Stream, start: int = 0, stop: float = np.inf, step: int = 1) -> Stream:
    position = -1

    def body() -> Stream:
        nonlocal position
        while position + 1 < stop and (item := next(source, None)) is not None:
            position += 1
            if position >= start and (position - start) % step == 0:
                yield item

    return resumable(body)


def shuffled(source: Stream, size: int, words: Iterator[int]) -> Stream:
    """Each item is drawn from the next `size`, in the way that gives TensorFlow's order for the same words."""
    pool: list[Any] = []
    head = 0

    def draw() -> Any:
        nonlocal head
        place = head + next(words) % (len(pool) - head)
        item = pool[place]
        pool[place], pool[head] = pool[head], None
        head += 1
        if head > size:
            del pool[:head]
            head = 0
        return item

    def body() -> Stream:
        for item in source:
            pool.append(item)
            if len(pool) - head >= size:
                yield draw()
        while head < len(pool):
            yield draw()

    return resumable(body)


def chunks(source: Stream, size: int, whole_only: bool) -> Stream:
    def step() -> list[Any] | None:
        chunk = list(itertools.islice(source, size))
        return chunk if len(chunk) >= (size if whole_only else 1) else None

    return iter(step, None)


def windows(source: Stream, size: int, shift: int, stride: int, whole_only: bool) -> Stream:
    held: collections.deque[Any] = collections.deque()
    span, owed = (size - 1) * stride + 1, 0

    def step() -> list[Any] | None:
        nonlocal owed
        held.extend(itertools.islice(source, span + owed - len(held)))
        for _ in range(min(owed, len(held))):
            held.popleft()
        owed = shift
        return list(held)[:span:stride] if len(held) >= (span if whole_only else 1) else None

    return iter(step, None)


def interleaved(streams: Iterator[Stream], cycle: int, block: int) -> Stream:
    slots: list[Stream | None] = [None] * cycle
    position = taken = 0

    def step() -> Any:
        nonlocal position, taken
        while True:
            stream = slots[position] = slots[position] or next(streams, None)
            if stream is None and not any(slots):
                return None
            item, taken = stream and next(stream, None), taken + 1
            if item is None:
                slots[position] = None
            if item is None or taken == block:
                position, taken = (position + 1) % cycle, 0
            if item is not None:
                return item

    return iter(step, None)


def chosen(streams: Sequence[Stream], choices: Iterator[int]) -> Stream:
    """One item of the stream that each choice names, passing over those that have ended."""
    active = set(range(len(streams)))

    def step() -> Any:
        while active and (choice := next(choices, None)) is not None:
            if not 0 <= choice < len(streams):
                raise ValueError(f"Selector index out of range: {choice} >= {len(streams)}")
            if choice in active and (item := next(streams[choice], None)) is not None:
                return item
            active.discard(choice)
        return None

    return iter(step, None)


def grouped(source: Stream, key_of: Callable[[Any], int], size_of: Callable[[int], int]) -> Stream:
    """(key, items) as each key's group fills up, and at the end the unfilled groups by key."""
    groups: dict[int, tuple[int, list[Any]]] = {}

    def body() -> Stream:
        for item in source:
            key = key_of(item)
            size, group = groups.get(key) or groups.setdefault(key, (size_of(key), []))
            group.append(item)
            if len(group) >= size:
                yield key, groups.pop(key)[1]
        for key in sorted(groups):
            yield key, groups.pop(key)[1]

    return resumable(body)


def recorded(source: Stream, done: Callable[[list[Any]], None], keep: Callable[[Any], Any]) -> Stream:
    """`source`, which is handed to `done` whole once it has ended."""
    kept: list[Any] = []

    def body() -> Stream:
        for element in source:
            kept.append(keep(element))
            yield kept[-1]
        done(kept)

    return resumable(body)


def without_errors(source: Stream, poll: Callable[[], None]) -> Stream:
    def step() -> Any:
        while True:
            try:
                return next(source, None)
            except ELEMENT_ERRORS:
                poll()

    return iter(step, None)


def frozen(value: Any) -> Any:
    """A value that is safe to keep: neither its producer nor a later consumer can write to it."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.copy()
        value.flags.writeable = False
    return value


def frozen_element(element: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(frozen, element))


def replay(elements: Sequence[Any]) -> Callable[[Any], Stream]:
    """Elements in memory, as the value of a dataset."""
    return lambda run: iter(elements)


def stacked(values: Sequence[np.ndarray]) -> np.ndarray:
    first = values[0]
    for number, value in enumerate(values):
        if value.shape != first.shape:
            raise ValueError(
                f"Cannot batch tensors with different shapes. First element had shape {list(first.shape)} "
                f"and element {number} had shape {list(value.shape)}."
            )
    # In an array of objects, NumPy would keep a 0-dimensional array as an item.
    return np.array(values if first.ndim else [value[()] for value in values], first.dtype)


def padded(values: Sequence[np.ndarray], sizes: Sequence[int | None], padding: Any) -> np.ndarray:
    """`values` stacked, each filled out to `sizes`, where a missing or negative size means the largest."""
    if any(value.ndim != len(sizes) for value in values):
        raise ValueError(f"All elements in a batch must have the rank of the padded shape {list(sizes)}")
    largest = [max(column) for column in zip(*(value.shape for value in values))]
    shape = [most if size is None or size < 0 else size for size, most in zip(sizes, largest)]
    if any(most > size for most, size in zip(largest, shape)):
        raise errors.DataLossError.of(f"Attempted to pad to {shape}, a smaller size than the input element.")
    batch = np.full((len(values), *shape), padding, values[0].dtype)
    for number, value in enumerate(values):
        batch[number, ...][tuple(map(slice, value.shape))] = value if value.ndim else value[()]
    return batch


def stacked_sparse(indices: Sequence[Any], values: Sequence[Any], sizes: Sequence[Any]) -> tuple[Any, Any, Any]:
    rows = np.repeat(np.arange(len(values)), [len(each) for each in values])
    return (
        np.column_stack([rows, np.concatenate(indices)]),
        np.concatenate(values),
        np.append(len(values), stacked(sizes).max(0)),
    )


def sparse_rows(indices: Any, values: Any, shape: Any) -> list[tuple[Any, Any, Any]]:
    order = np.argsort(indices[:, 0], kind="stable")
    ends = np.searchsorted(indices[order, 0], np.arange(shape[0] + 1))
    return [(indices[order[start:end], 1:], values[order[start:end]], shape[1:]) for start, end in zip(ends, ends[1:])]


def by_leaf(flat: Sequence[Any], widths: Sequence[int]) -> Iterator[Sequence[Any]]:
    return (flat[end - width : end] for width, end in zip(widths, itertools.accumulate(widths)))


def batched(elements: Sequence[tuple[Any, ...]], widths: Sequence[int]) -> tuple[Any, ...]:
    """One element from many. `widths` says how many places each tensor takes."""
    return tuple(
        value
        for columns in by_leaf(list(zip(*elements)), widths)
        for value in (stacked_sparse(*columns) if len(columns) > 1 else [stacked(columns[0])])
    )


def row_count(columns: Sequence[np.ndarray]) -> int:
    lengths = {value.shape[:1] for value in columns}
    if len(lengths) != 1 or () in lengths:
        raise ValueError(
            "All components must be at least 1-dimensional and have the same size in the 0th dimension, "
            f"but their shapes are {[value.shape for value in columns]}"
        )
    return len(columns[0])


def unbatched(element: Sequence[Any], widths: Sequence[int]) -> Stream:
    leaves = [
        sparse_rows(*parts) if len(parts) > 1 else [(parts[0][row, ...],) for row in range(row_count(parts))]
        for parts in by_leaf(element, widths)
    ]
    if len(set(map(len, leaves))) > 1:
        raise ValueError("All components must have the same size in the 0th dimension")
    return (sum(row, ()) for row in zip(*leaves))

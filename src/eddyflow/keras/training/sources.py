"""Where a loop gets its batches: arrays, generators, `Sequence`s, datasets, iterators or tensors."""

from __future__ import annotations

import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras.backend.sessions import get_session
from eddyflow.keras.training.arrays import is_single_array, shape_of


@dataclass
class Batch:
    """Checked arrays, in the order of a model's placeholders. An output without sample weights has None."""

    inputs: list[Any]
    targets: list[Any]
    weights: list[Any]

    def __len__(self) -> int:
        arrays = self.inputs or self.targets
        return shape_of(arrays[0])[0] if arrays else 1

    def __getitem__(self, rows: Any) -> Batch:
        parts = (self.inputs, self.targets, self.weights)
        return Batch(*([None if array is None else _rows(array, rows) for array in part] for part in parts))


def _rows(array: Any, rows: Any) -> Any:
    if isinstance(array, tf.SparseTensorValue):
        places = np.arange(array.dense_shape[0])[rows]
        entries = [np.flatnonzero(array.indices[:, 0] == place) for place in places]
        indices = array.indices[np.concatenate(entries)]
        indices[:, 0] = np.repeat(np.arange(len(places)), [len(each) for each in entries])
        shape = np.array([len(places), *array.dense_shape[1:]])
        return tf.SparseTensorValue(indices, array.values[np.concatenate(entries)], shape)
    return array[rows]


# Makes a Batch of `x`, `y` and `sample_weight` as the user gives them.
Standardize = Callable[..., Batch]


class Source:
    """`steps` is the number of batches in an epoch, or None if an epoch lasts until the data ends."""

    steps: int | None = None
    samples: int | None = None  # If it is known, progress and the mean loss count samples and not steps.
    batch_size: int | None = None
    expected_steps: int | None = None  # Where `steps` is None: their number, if the source knows it.
    counts_rows = True  # Whether the `size` that callbacks get is a batch's number of rows, and not 1.

    def epoch(self) -> Iterator[Batch]:
        """One epoch's batches, which are fewer than `steps` if the data runs out."""
        raise NotImplementedError

    def restart(self) -> None:
        """Validation reads the same batches each time, if the source can go back."""


class Arrays(Source):
    """Slices of arrays. With a number of `steps`, each step takes them whole, as in TensorFlow."""

    def __init__(self, data: Batch, batch_size: int | None, steps: int | None, shuffle: Any) -> None:
        self.data, self.batch_size, self.steps, self._shuffle = data, batch_size, steps, shuffle
        self.samples = len(data) if steps is None else None
        self.counts_rows = steps is None
        if self.samples == 0:
            raise ValueError("Empty training data.")

    def epoch(self) -> Iterator[Batch]:
        if self.samples is None:
            return itertools.repeat(self.data, self.steps or 0)
        size = self.batch_size or self.samples
        starts = np.arange(0, self.samples, size)
        if self._shuffle == "batch":  # Whole batches, for arrays on disk. A short last one stays last.
            np.random.shuffle(starts[: self.samples // size])
        elif self._shuffle:
            order = np.arange(self.samples)
            np.random.shuffle(order)
            return (self.data[order[start : start + size]] for start in starts)
        return (self.data[start : min(start + size, self.samples)] for start in starts.tolist())


def _parts(element: Any, with_targets: bool) -> tuple[Any, ...]:
    """An element of a stream as (x,), (x, y) or (x, y, sample_weight)."""
    is_listed = isinstance(element, tuple) or (with_targets and isinstance(element, list))
    parts = tuple(element) if is_listed and not isinstance(element, tf.SparseTensorValue) else (element,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"Each batch should be a tuple `(x, y, sample_weight)` or `(x, y)`. Found: {element}")
    return parts if with_targets else parts[:1]


class Stream(Source):
    """The elements of a Python iterator, which are read only when they are needed."""

    def __init__(self, elements: Iterator[Any], steps: int | None, standardize: Standardize, targets: bool) -> None:
        self._elements, self.steps, self._standardize, self._with_targets = elements, steps, standardize, targets
        self._ahead: list[Batch] = []
        self.last_batch_size = 1

    def _next(self) -> Batch | None:
        if self._ahead:
            return self._ahead.pop()
        element = next(self._elements, None)
        if element is None:
            return None
        batch = self._standardize(*_parts(element, self._with_targets))
        self.last_batch_size = len(batch)
        return batch

    def look_ahead(self) -> None:
        """Read the first batch now, which gives a model without inputs its own."""
        if (batch := self._next()) is not None:
            self._ahead.append(batch)

    def epoch(self) -> Iterator[Batch]:
        return itertools.islice(iter(self._next, None), self.steps)


class ArraysAfterStream(Source):
    """Validation data in batches as large as the last one of training. As in TensorFlow, each counts the same."""

    def __init__(self, data: Batch, training: Stream) -> None:
        self.data, self._training = data, training

    def epoch(self) -> Iterator[Batch]:
        return Arrays(self.data, self._training.last_batch_size, None, False).epoch()


def is_sequence(data: Any) -> bool:
    """Whether `data` is a `tf.keras.utils.Sequence`, or Keras's."""
    return all(hasattr(data, name) for name in ("__getitem__", "__len__", "on_epoch_end"))


@dataclass(frozen=True)
class Workers:
    """How many threads read a `Sequence`, and how many batches they may be ahead."""

    count: int = 1
    queue_size: int = 10


class Batches(Stream):
    """The batches of a `Sequence`, pass after pass. An epoch of fewer steps goes on where the last one stopped."""

    def __init__(
        self, sequence: Any, steps: int | None, standardize: Standardize, targets: bool, shuffle: bool, workers: Workers
    ) -> None:
        self._sequence, self._shuffle, self._workers = sequence, shuffle, workers
        self._pass_has_ended = False
        super().__init__(self._passes(), len(sequence) if steps is None else steps, standardize, targets)

    def _read(self, order: list[int]) -> Iterator[Any]:
        if self._workers.count <= 1:
            yield from (self._sequence[index] for index in order)
            return
        with ThreadPoolExecutor(self._workers.count) as pool:
            pending: deque[Any] = deque()
            for index in order:
                pending.append(pool.submit(self._sequence.__getitem__, index))
                if len(pending) > self._workers.queue_size:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _passes(self) -> Iterator[Any]:
        while order := list(range(len(self._sequence))):
            if self._shuffle and self._workers.count:
                random.shuffle(order)
            for count, element in enumerate(self._read(order), 1):
                self._pass_has_ended = count == len(order)
                yield element
            self._finish_pass()

    def _finish_pass(self) -> None:
        """Only once the last batch has been used, since it may be a view of arrays that this shuffles."""
        if self._pass_has_ended:
            self._pass_has_ended = False
            self._sequence.on_epoch_end()

    def epoch(self) -> Iterator[Batch]:
        yield from super().epoch()
        self._finish_pass()

    def restart(self) -> None:
        if not self._ahead:
            self._elements = self._passes()


class Tensors(Stream):
    """What running a nest of tensors gives, each time. `initializer` makes those of a dataset start again."""

    counts_rows = False

    def __init__(
        self, element: Any, initializer: Any, steps: int | None, standardize: Standardize, targets: bool
    ) -> None:
        self._element, self._initializer = element, initializer
        super().__init__(self._values(), steps, standardize, targets)

    def _values(self) -> Iterator[Any]:
        leaves = nest.flatten(self._element)
        symbolic = {place: leaf for place, leaf in enumerate(leaves) if tf.is_tensor(leaf)}
        session = get_session(symbolic.values())
        if self._initializer is not None:
            session.run(self._initializer)
        while True:
            try:
                values = session.run(symbolic)
            except tf.errors.OutOfRangeError:
                return
            yield nest.pack_sequence_as(self._element, [values.get(place, leaf) for place, leaf in enumerate(leaves)])

    def epoch(self) -> Iterator[Batch]:
        yield from super().epoch()
        if self.steps is None:
            self.restart()

    def restart(self) -> None:
        if not self._ahead:
            self._elements = self._values()


def has_tensors(data: Any) -> bool:
    """Whether there is a symbolic tensor in `data`, which may be a long list of numbers."""
    if is_single_array(data):
        return tf.is_tensor(data)
    return any(map(has_tensors, data.values() if isinstance(data, Mapping) else data))

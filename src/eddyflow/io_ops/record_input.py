"""RecordInput: an endless, shuffled stream of the records of some TFRecord files."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from eddyflow.formats import records
from eddyflow.graph import Context, Dims, Operation, Value, errors, register
from eddyflow.io_ops.draws import Words
from eddyflow.io_ops.files import matching_paths
from eddyflow.io_ops.queues import QueueOp

_Item = TypeVar("_Item")


def _shuffled(items: Iterable[_Item], room: int, words: Words) -> Iterator[_Item]:
    source = iter(items)
    held = list(itertools.islice(source, max(room, 1)))
    while held:
        place = next(words) % len(held)
        held[place], held[-1] = held[-1], held[place]
        yield held.pop()
        held.extend(itertools.islice(source, 1))


class _Stream:
    """Each epoch gives every record once, before the next begins."""

    def __init__(self, attrs: dict[str, Any]) -> None:
        self.attrs, self.words = attrs, Words(attrs["file_random_seed"], 0)
        self.epoch: Iterator[bytes] = iter(())

    def _new_epoch(self) -> Iterator[bytes]:
        attrs = self.attrs
        paths = matching_paths(attrs["file_pattern"])
        paths = list(_shuffled(paths, len(paths), self.words))
        shift = int(len(paths) * attrs["file_shuffle_shift_ratio"])
        found = (
            record
            for path in paths[shift:] + paths[:shift]
            for _, record in records.read_records(path, attrs["compression_type"])
        )
        return _shuffled(found, attrs["file_buffer_size"], self.words)

    def take(self, count: int) -> list[bytes]:
        taken = list(itertools.islice(self.epoch, count))
        while len(taken) < count:
            self.epoch = self._new_epoch()
            if not (more := list(itertools.islice(self.epoch, count - len(taken)))):
                raise errors.NotFoundError.of(f"Found no records in files that match {self.attrs['file_pattern']}")
            taken += more
        return taken


@register
class RecordInput(QueueOp):
    """One thread reads, whatever `file_parallelism` says, so a seed decides the order."""

    signature = "-> records: string"
    attrs = """file_pattern: string; file_random_seed: int = 301; file_shuffle_shift_ratio: float = 0.0;
        file_buffer_size: int = 10000; file_parallelism: int = 16; batch_size: int = 32;
        compression_type: string = ''"""
    blocks = True

    def shape(self, op: Operation) -> Dims:
        return (op.attrs["batch_size"],)

    def run(self, context: Context, op: Operation) -> Value:
        stream = context.resource((_Stream, op), lambda: _Stream(op.attrs))
        return np.array(context.exclusively(stream, lambda: stream.take(op.attrs["batch_size"])), object)

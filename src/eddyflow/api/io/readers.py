"""Readers of files, whose names come from a queue or a pattern."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.io.records import TFRecordOptions
from eddyflow.graph import Operation, Tensor
from eddyflow.io_ops import readers, record_input  # noqa: F401  (the op definitions)
from eddyflow.ops import raw


class Record(NamedTuple):
    key: Tensor
    value: Tensor


class Records(NamedTuple):
    keys: Tensor
    values: Tensor


class ReaderBase:
    """The base of readers, which turn a queue of file names into `(key, value)` records."""

    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        self.reader_ref, self.supports_serialize = reader_ref, supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Record:
        return Record(*raw.ReaderReadV2(self.reader_ref, getattr(queue, "queue_ref", queue), name=name))

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Records:
        handle = getattr(queue, "queue_ref", queue)
        return Records(*raw.ReaderReadUpToV2(self.reader_ref, handle, num_records, name=name))

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return raw.ReaderNumRecordsProducedV2(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return raw.ReaderNumWorkUnitsCompletedV2(self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return raw.ReaderResetV2(self.reader_ref, name=name)


class IdentityReader(ReaderBase):
    """Gives each string of a queue as both key and value."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.IdentityReaderV2(name=name))


class WholeFileReader(ReaderBase):
    """Reads the files that a queue names, one whole file at a time."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.WholeFileReaderV2(name=name))


class TextLineReader(ReaderBase):
    """Reads the files that a queue names, one line at a time."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw.TextLineReaderV2(skip_header_lines=skip_header_lines, name=name))


class TFRecordReader(ReaderBase):
    """Reads the files that a queue names, one TFRecord at a time."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        super().__init__(
            raw.TFRecordReaderV2(compression_type=TFRecordOptions.get_compression_type_string(options), name=name)
        )


class FixedLengthRecordReader(ReaderBase):
    """Reads the files that a queue names, `record_bytes` bytes at a time."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(
            raw.FixedLengthRecordReaderV2(
                record_bytes=record_bytes,
                header_bytes=header_bytes,
                footer_bytes=footer_bytes,
                hop_bytes=hop_bytes,
                encoding=encoding,
                name=name,
            )
        )


class RecordInput:
    """Shuffled batches of the records of the TFRecord files that match a pattern, epoch after epoch."""

    def __init__(
        self,
        file_pattern: str,
        batch_size: int = 1,
        buffer_size: int = 1,
        parallelism: int = 1,
        shift_ratio: float = 0,
        seed: int = 0,
        name: str | None = None,
        batches: int | None = None,
        compression_type: Any = None,
    ) -> None:
        self._batches = batches
        self._attrs = {
            "file_pattern": file_pattern,
            "batch_size": batch_size * (batches or 1),
            "file_buffer_size": buffer_size,
            "file_parallelism": parallelism,
            "file_shuffle_shift_ratio": shift_ratio,
            "file_random_seed": seed,
            "compression_type": TFRecordOptions.get_compression_type_string(TFRecordOptions(compression_type)),
            "name": name,
        }

    def get_yield_op(self) -> Tensor | list[list[Tensor]]:
        """A vector of records. With `batches`, that many lists of single records."""
        records = raw.RecordInput(**self._attrs)
        if self._batches is None:
            return records
        singles = list(raw.Unpack(records, num=self._attrs["batch_size"]))
        return [singles[start :: self._batches] for start in range(self._batches)]

"""`tf.python_io`: TFRecord files from Python."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from eddyflow.formats import records
from eddyflow.ops.conversion import as_bytes


class TFRecordCompressionType:
    """The ways in which a TFRecord file can be compressed."""

    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """Buffer sizes, the flush mode and the window size do not change what a reader gets, and are ignored."""

    compression_type_map = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: Any = None,
        input_buffer_size: Any = None,
        output_buffer_size: Any = None,
        window_bits: Any = None,
        compression_level: int | None = None,
        compression_method: Any = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        # They do not change the records that a reader gets.
        del flush_mode, input_buffer_size, output_buffer_size, window_bits, compression_method
        self.get_compression_type_string(compression_type)
        self.compression_type, self.compression_level = compression_type, compression_level
        self.mem_level, self.compression_strategy = mem_level, compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        name = cls.compression_type_map.get(options or 0, options)
        if name not in cls.compression_type_map.values():
            raise ValueError(f'Not a valid compression_type: "{options}"')
        return name


class TFRecordWriter:
    """Writes byte strings to a TFRecord file, directly from Python."""

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        tuning = {
            "level": options.compression_level,
            "memLevel": options.mem_level,
            "strategy": options.compression_strategy,
        }
        self._writer = records.RecordWriter(
            path,
            options.get_compression_type_string(options),
            "wb",
            **{key: value for key, value in tuning.items() if value is not None},
        )
        weakref.finalize(self, self._writer.close)  # Many scripts never close their writer.

    def write(self, record: bytes | str) -> None:
        self._writer.write(as_bytes(record))

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Yield the records of a TFRecord file as bytes, without a session."""
    for _, record in records.read_records(path, TFRecordOptions.get_compression_type_string(options)):
        yield record

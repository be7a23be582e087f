"""Datasets of the records in files."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.api.data import iterators
from eddyflow.api.data.dataset import Dataset, whole_number
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.io import parsing
from eddyflow.api.io.records import TFRecordWriter as PythonWriter
from eddyflow.formats import records
from eddyflow.graph import DType, Operation, Tensor, dtypes
from eddyflow.io_ops import streams
from eddyflow.io_ops.csv_fields import CsvFormat
from eddyflow.io_ops.datasets import Scope
from eddyflow.io_ops.files import matching_paths
from eddyflow.io_ops.streams import Stream
from eddyflow.ops import convert, raw
from eddyflow.ops.paths import local_path

_STRING = TensorSpec((), dtypes.string)


class _FileDataset(Dataset):
    """`_records` reads one file, and `_parser` gives the function from a record to an element."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any,
        num_parallel_reads: Any,
        settings: Sequence[Tensor] = (),
        spec: Any = _STRING,
    ) -> None:
        if not isinstance(filenames, Dataset):
            filenames = Dataset.from_tensor_slices(raw.Reshape(convert(filenames, dtypes.string), [-1]))
        if not _STRING.is_compatible_with(filenames.element_spec):
            raise TypeError("`filenames` must be a Dataset of scalar strings.")
        compression = convert("" if compression_type is None else compression_type, dtypes.string)
        cycle = whole_number(1 if num_parallel_reads is None else num_parallel_reads, "num_parallel_reads")

        def start(scope: Scope) -> Stream:
            values = [scope[tensor] for tensor in settings]
            files = map(
                lambda name: self._records(local_path(name[0].item()), scope[compression].item().decode(), *values),
                filenames._elements(scope),
            )
            merged = streams.interleaved(files, int(scope[cycle]), 1) if scope[cycle] > 1 else streams.chained(files)
            return map(self._parser(*values), merged)

        super().__init__(spec, [*filenames._tensors, compression, cycle, *settings], start)

    def _records(self, path: str, compression: str, *settings: Any) -> Iterator[bytes]:
        raise NotImplementedError

    def _parser(self, *settings: Any) -> Callable[[bytes], tuple[Any, ...]]:
        return lambda record: (np.array(record, object),)


class TFRecordDataset(_FileDataset):
    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        super().__init__(filenames, compression_type, num_parallel_reads)

    def _records(self, path: str, compression: str, *settings: Any) -> Iterator[bytes]:
        return (record for _, record in records.read_records(path, compression))


class TextLineDataset(_FileDataset):
    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        super().__init__(filenames, compression_type, num_parallel_reads)

    def _records(self, path: str, compression: str, *settings: Any) -> Iterator[bytes]:
        return records.read_lines(path, compression)


class FixedLengthRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        sizes = [
            whole_number(0 if size is None else size, "bytes") for size in (record_bytes, header_bytes, footer_bytes)
        ]
        super().__init__(filenames, compression_type, num_parallel_reads, sizes)

    def _records(self, path: str, compression: str, *settings: Any) -> Iterator[bytes]:
        size, header, footer = map(int, settings)
        return records.read_fixed(path, size, header, footer, compression=compression, exact=True)


class CsvDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Any = None,
    ) -> None:
        defaults = [convert([], each) if isinstance(each, DType) else convert(each) for each in record_defaults]
        self._header = int(header)
        self._format = (
            field_delim.encode(),
            use_quote_delim,
            na_value.encode(),
            parsing.check_columns(select_cols, defaults),
        )
        super().__init__(
            filenames, compression_type, None, defaults, tuple(TensorSpec((), default.dtype) for default in defaults)
        )

    def _records(self, path: str, compression: str, *settings: Any) -> Iterator[bytes]:
        found = itertools.chain.from_iterable(
            CsvFormat(settings, *self._format).records(records.read_chunks(path, compression))
        )
        return itertools.islice(found, self._header, None)

    def _parser(self, *settings: Any) -> Callable[[bytes], tuple[Any, ...]]:
        layout = CsvFormat(settings, *self._format)
        return lambda record: tuple(np.array(value, like.dtype) for value, like in zip(layout.parse(record), settings))


class TFRecordWriter:
    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._target = [convert(each, dtypes.string) for each in (filename, compression_type or "")]

    def write(self, dataset: Dataset) -> Operation:
        if not isinstance(dataset, Dataset) or not _STRING.is_compatible_with(dataset.element_spec):
            raise TypeError("`dataset` must be a Dataset of scalar strings.")

        def start(scope: Scope, stream: Stream) -> Stream:
            with PythonWriter(*(scope[each].item().decode() for each in self._target)) as writer:
                for (record,) in stream:
                    writer.write(record.item())
            yield (scope[self._target[0]],)

        return iterators.get_single_element(dataset._then(_STRING, self._target, start)).op


def _files(file_pattern: Any) -> list[str]:
    patterns = file_pattern if isinstance(file_pattern, (list, tuple)) else [file_pattern]
    if not (found := [path for pattern in patterns for path in matching_paths(pattern)]):
        raise ValueError(f"No files match {file_pattern}.")
    return found


def _batches(
    files: list[str],
    read: Callable[[Tensor], Dataset],
    cycle: int | None,
    shuffle: bool,
    buffer_size: int,
    seed: Any,
    epochs: int | None,
    batch_size: Any,
    drop: bool,
) -> Dataset:
    names = Dataset.from_tensor_slices(files)
    dataset = (names.shuffle(len(files), seed) if shuffle else names).interleave(read, cycle or 1)
    dataset = dataset.shuffle(buffer_size, seed) if shuffle else dataset
    return dataset.repeat(epochs).batch(batch_size, drop_remainder=drop or epochs is None)


def _labelled(features: dict[str, Any], label: str | None) -> Any:
    if label is not None and label not in features:
        raise ValueError(f"The label {label!r} is not one of {list(features)}")
    return features if label is None else (features, features.pop(label))


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: dict[str, Any],
    reader: Callable[..., Dataset] = TFRecordDataset,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: int | None = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    batches = _batches(
        _files(file_pattern),
        lambda name: reader(name, *(reader_args or ())),
        reader_num_threads,
        shuffle,
        shuffle_buffer_size,
        shuffle_seed,
        num_epochs,
        batch_size,
        drop_final_batch,
    )
    return batches.map(lambda batch: _labelled(parsing.parse_example(batch, features), label_key))


def _inferred_default(fields: Sequence[bytes], missing: bytes) -> np.ndarray:
    """The zero of the narrowest type that holds every field."""
    present = [field for field in fields if field and field != missing]
    for dtype in (np.int32, np.int64, np.float32) if present else ():
        layout = CsvFormat([np.zeros(1, dtype)], delimiter=b"\0", quotes=False)
        try:
            for field in present:
                layout.parse(field)
        except ValueError:
            continue
        return layout.defaults[0]
    return np.array([b""], object)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Any = None,
    column_defaults: Any = None,
    label_name: str | None = None,
    select_columns: Any = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: Any = None,
    ignore_errors: bool = False,
) -> Dataset:
    files, layout = _files(file_pattern), CsvFormat([], field_delim.encode(), use_quote_delim)

    def rows(path: str) -> Iterator[list[bytes]]:
        return map(
            layout.split,
            itertools.chain.from_iterable(layout.records(records.read_chunks(path, compression_type or ""))),
        )

    if column_names is None:
        headers = {tuple(next(rows(path), ())) for path in files}
        if not header or len(headers) > 1:
            raise ValueError("Without column_names, all the files must have the same header line.")
        column_names = [name.decode() for name in headers.pop()]
    if len(set(column_names)) != len(column_names):
        raise ValueError("Cannot have duplicate column names.")
    columns = sorted(
        each if isinstance(each, int) else list(column_names).index(each)
        for each in select_columns or range(len(column_names))
    )
    if column_defaults is None:
        body = (row for path in files for row in itertools.islice(rows(path), int(header), None))
        sample = [row for row in itertools.islice(body, num_rows_for_inference) if len(row) == len(column_names)]
        column_defaults = [_inferred_default([row[column] for row in sample], na_value.encode()) for column in columns]

    def read(name: Tensor) -> Dataset:
        dataset = CsvDataset(
            name,
            column_defaults,
            compression_type,
            None,
            header,
            field_delim,
            use_quote_delim,
            na_value,
            columns if select_columns else None,
        )
        return dataset._without_errors() if ignore_errors else dataset

    batches = _batches(
        files, read, num_parallel_reads, shuffle, shuffle_buffer_size, shuffle_seed, num_epochs, batch_size, False
    )
    return batches.map(
        lambda *values: _labelled(
            collections.OrderedDict(zip((column_names[column] for column in columns), values)), label_name
        )
    )

"""Datasets of the records in files."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.api.data import experimental
from eddyflow.api.data.dataset import Dataset, built, whole_number
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.io import parsing
from eddyflow.formats import records
from eddyflow.graph import DType, Operation, Tensor, dtypes
from eddyflow.io_ops.csv_fields import CsvFormat
from eddyflow.io_ops.files import matching_paths
from eddyflow.ops import cast, convert, raw

_STRING = TensorSpec((), dtypes.string)
_BUFFER_BYTES = 256 << 10  # TensorFlow's default, for a graph that it will load. We choose our own buffers.


class _FileDataset(Dataset):
    def __init__(self, filenames: Any, num_parallel_reads: Any, read: Callable[[Tensor], Dataset]) -> None:
        """`read` makes the dataset of the files in a scalar or a vector of names."""
        if isinstance(filenames, Dataset) and not _STRING.is_compatible_with(filenames.element_spec):
            raise TypeError("`filenames` must be a Dataset of scalar strings.")
        if not isinstance(filenames, Dataset):
            filenames = raw.Reshape(convert(filenames, dtypes.string, "filenames"), [-1])
        if num_parallel_reads is not None:
            names = filenames if isinstance(filenames, Dataset) else Dataset.from_tensor_slices(filenames)
            whole = names.interleave(read, raw.Maximum(cast(num_parallel_reads, dtypes.int64), 1))
        else:
            whole = filenames.flat_map(read) if isinstance(filenames, Dataset) else read(filenames)
        super().__init__(whole.element_spec, whole._variant_tensor)


def _compression(compression_type: Any) -> Tensor:
    return convert("" if compression_type is None else compression_type, dtypes.string, "compression_type")


def _buffer_size(buffer_size: Any) -> Tensor:
    return cast(_BUFFER_BYTES if buffer_size is None else buffer_size, dtypes.int64, "buffer_size")


class TFRecordDataset(_FileDataset):
    """The records of TFRecord files. With `num_parallel_reads`, one record in turn from each of so many files."""

    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        settings = _compression(compression_type), _buffer_size(buffer_size)
        super().__init__(
            filenames, num_parallel_reads, lambda names: built("TFRecordDataset", _STRING, names, *settings)
        )


class TextLineDataset(_FileDataset):
    """The lines of text files, without their endings."""

    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        settings = _compression(compression_type), _buffer_size(buffer_size)
        super().__init__(
            filenames, num_parallel_reads, lambda names: built("TextLineDataset", _STRING, names, *settings)
        )


class FixedLengthRecordDataset(_FileDataset):
    """The pieces of `record_bytes` bytes between each file's header and footer."""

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
        sizes = [whole_number(0 if x is None else x, "bytes") for x in (header_bytes, record_bytes, footer_bytes)]
        settings = *sizes, _buffer_size(buffer_size), _compression(compression_type)
        super().__init__(
            filenames, num_parallel_reads, lambda names: built("FixedLengthRecordDatasetV2", _STRING, names, *settings)
        )


class CsvDataset(_FileDataset):
    """A tuple of scalars for each record of CSV files. A record that fails, as with a stray quote, costs no other."""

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
        spec = tuple(TensorSpec((), default.dtype) for default in defaults)
        if not isinstance(select_cols, Tensor):
            select_cols = np.array(parsing.check_columns(select_cols, defaults), np.int64)
        layout = (
            header if isinstance(header, Tensor) else bool(header),
            field_delim,
            use_quote_delim,
            na_value,
            select_cols,
            defaults,
        )
        settings = _compression(compression_type), _buffer_size(buffer_size), *layout
        super().__init__(filenames, None, lambda names: built("CSVDataset", spec, names, *settings))


class TFRecordWriter:
    """Writes a dataset of strings to a TFRecord file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._target = convert(filename, dtypes.string, "filename"), _compression(compression_type)

    def write(self, dataset: Dataset) -> Operation:
        """The op that writes the file."""
        if not isinstance(dataset, Dataset) or not _STRING.is_compatible_with(dataset.element_spec):
            raise TypeError("`dataset` must be a Dataset of scalar strings.")
        return raw.DatasetToTFRecord(dataset._variant_tensor, *self._target)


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
    dataset = (names.shuffle(len(files), seed) if shuffle else names).interleave(read, max(cycle or 1, 1))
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
    """Batches of parsed Examples from the files that match, as dicts, or as pairs of a dict and a label."""
    del sloppy_ordering  # A hint: the defined order is always allowed.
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
    parsed = batches.map(lambda batch: _labelled(parsing.parse_example(batch, features), label_key), parser_num_threads)
    return parsed.prefetch(prefetch_buffer_size)


def _inferred_default(fields: Sequence[bytes], missing: bytes) -> np.ndarray:
    """The zero of the narrowest type that holds every field."""
    present = [field for field in fields if field and field != missing]
    for dtype in (np.int32, np.int64, np.float32, np.float64) if present else ():
        layout = CsvFormat([np.zeros(1, dtype)], delimiter=b"\0", quotes=False)
        try:
            with np.errstate(over="raise"):
                for field in present:
                    layout.parse(field)
        except (ValueError, FloatingPointError):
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
    """Batches of CSV records as dicts by column, or as pairs of a dict and a label. Types may be inferred."""
    del sloppy  # A hint: the defined order is always allowed.
    files, layout = _files(file_pattern), CsvFormat([], field_delim.encode(), use_quote_delim)

    def fields(record: bytes) -> list[bytes]:
        try:
            return layout.split(record)
        except ValueError:
            if not ignore_errors:
                raise
            return []

    def rows(path: str) -> Iterator[list[bytes]]:
        return map(
            fields,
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
        first_rows = list(itertools.islice(body, num_rows_for_inference))
        sample = [row for row in first_rows if len(row) == len(column_names)]
        if first_rows and not sample:
            raise ValueError(f"Cannot infer types: there are {len(column_names)} columns, but no row has so many.")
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
        return dataset.apply(experimental.ignore_errors()) if ignore_errors else dataset

    batches = _batches(
        files, read, num_parallel_reads, shuffle, shuffle_buffer_size, shuffle_seed, num_epochs, batch_size, False
    )
    return batches.map(
        lambda *values: _labelled(
            collections.OrderedDict(zip((column_names[column] for column in columns), values)), label_name
        )
    ).prefetch(prefetch_buffer_size)

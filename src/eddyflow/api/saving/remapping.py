"""Initializers that read a matrix from a checkpoint and rearrange it for a new vocabulary."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.api.array import arrays
from eddyflow.api.state.initializers import TruncatedNormal, Zeros
from eddyflow.graph import DType, Tensor, dtypes
from eddyflow.io_ops import vocabularies  # noqa: F401  (the op definitions)
from eddyflow.ops import cast, convert, raw

Initializer = Callable[..., Tensor]


def _remapping(old_file: str | None, new_file: str | None, start: int, count: int, old_size: int = -1) -> Tensor:
    if bool(old_file) != bool(new_file):
        raise ValueError(f"An old and a new vocabulary file go together, but they are {old_file} and {new_file}.")
    if not new_file:
        return convert(np.arange(start, start + count, dtype=np.int64))
    return raw.GenerateVocabRemapping(
        new_file, old_file, new_vocab_offset=start, num_new_vocab=count, old_vocab_size=old_size
    )[0]


def load_and_remap_matrix(
    ckpt_path: str,
    old_tensor_name: str,
    new_row_vocab_offset: int,
    num_rows_to_load: int,
    new_col_vocab_size: int,
    initializer: Initializer,
    old_row_vocab_size: int = -1,
    old_row_vocab_file: str | None = None,
    new_row_vocab_file: str | None = None,
    old_col_vocab_file: str | None = None,
    new_col_vocab_file: str | None = None,
    num_row_oov_buckets: int = 0,
    num_col_oov_buckets: int = 0,
    max_rows_in_memory: int = -1,
) -> Tensor:
    """Some rows of the rearranged matrix. `initializer` fills the cells of new words, and the buckets at the ends."""
    if min(num_row_oov_buckets, num_col_oov_buckets) < 0:
        raise ValueError(
            f"num_row_oov_buckets and num_col_oov_buckets are {num_row_oov_buckets} and {num_col_oov_buckets}, "
            "but neither may be negative."
        )
    height, width = num_rows_to_load, new_col_vocab_size
    rows = _remapping(old_row_vocab_file, new_row_vocab_file, new_row_vocab_offset, height, old_row_vocab_size)
    columns = _remapping(old_col_vocab_file, new_col_vocab_file, 0, width)
    if not (new_row_vocab_file or new_col_vocab_file):
        raise ValueError("Give vocabulary files for the rows or the columns. `init_from_checkpoint` needs neither.")
    kept_rows, kept_columns = (raw.Sum(cast(each >= 0, dtypes.int32), 0) for each in (rows, columns))
    matrix = raw.LoadAndRemapMatrix(
        ckpt_path,
        old_tensor_name,
        rows,
        columns if new_col_vocab_file else np.zeros(0, np.int64),  # Without one, the op checks the stored width.
        initializer([height * width - kept_rows * kept_columns, 1]),
        num_rows=height,
        num_cols=width,
        max_rows_in_memory=max_rows_in_memory,
    )
    if num_row_oov_buckets:
        matrix = arrays.concat([matrix, initializer([num_row_oov_buckets, width])], 0)
    if num_col_oov_buckets:
        matrix = arrays.concat([matrix, initializer([height + num_row_oov_buckets, num_col_oov_buckets])], 1)
    return matrix


def load_and_remap_matrix_initializer(
    ckpt_path: str,
    old_tensor_name: str,
    new_row_vocab_size: int,
    new_col_vocab_size: int,
    old_row_vocab_size: int = -1,
    old_row_vocab_file: str | None = None,
    new_row_vocab_file: str | None = None,
    old_col_vocab_file: str | None = None,
    new_col_vocab_file: str | None = None,
    num_row_oov_buckets: int = 0,
    num_col_oov_buckets: int = 0,
    initializer: Initializer | None = None,
    max_rows_in_memory: int = -1,
) -> Initializer:
    """An initializer of a matrix, whole or partitioned by rows, that keeps the stored cells of known words."""
    fresh = Zeros() if initializer is None else initializer
    if not callable(fresh):
        raise TypeError(f"The initializer must be callable, not {fresh!r}")
    files = old_row_vocab_file, new_row_vocab_file, old_col_vocab_file, new_col_vocab_file
    height, width = new_row_vocab_size + num_row_oov_buckets, new_col_vocab_size + num_col_oov_buckets

    def initialize(shape: Sequence[int], dtype: DType = dtypes.float32, partition_info: Any = None) -> Tensor:
        if dtype != dtypes.float32:
            raise TypeError(f"Only a float32 matrix can be remapped, and the dtype is {dtype}")
        sizes = [int(size) for size in shape]
        start = partition_info.single_offset(sizes) if partition_info else 0
        if len(sizes) != 2 or sizes[1] != width or not 0 < sizes[0] <= height - start:
            raise ValueError(f"The vocabularies make a matrix of {[height, width]}, with no {sizes} at row {start}.")
        words = min(sizes[0], new_row_vocab_size - start)
        if words <= 0:
            return convert(fresh(sizes))
        part = start, words, new_col_vocab_size
        buckets = sizes[0] - words, num_col_oov_buckets
        return load_and_remap_matrix(
            ckpt_path, old_tensor_name, *part, fresh, old_row_vocab_size, *files, *buckets, max_rows_in_memory
        )

    return initialize


def load_embedding_initializer(
    ckpt_path: str,
    embedding_tensor_name: str,
    new_vocab_size: int,
    embedding_dim: int,
    old_vocab_file: str,
    new_vocab_file: str,
    old_vocab_size: int = -1,
    num_oov_buckets: int = 0,
    initializer: Initializer | None = None,
    max_rows_in_memory: int = -1,
) -> Initializer:
    """An initializer of embeddings that keeps the stored rows of known words, and draws the others."""
    return load_and_remap_matrix_initializer(
        ckpt_path,
        embedding_tensor_name,
        new_vocab_size,
        embedding_dim,
        old_vocab_size,
        old_vocab_file,
        new_vocab_file,
        num_row_oov_buckets=num_oov_buckets,
        initializer=initializer or TruncatedNormal(stddev=1 / math.sqrt(embedding_dim)),
        max_rows_in_memory=max_rows_in_memory,
    )


def load_linear_multiclass_bias_initializer(
    ckpt_path: str,
    bias_tensor_name: str,
    new_class_vocab_size: int,
    old_class_vocab_file: str,
    new_class_vocab_file: str,
    num_class_oov_buckets: int = 0,
    initializer: Initializer | None = None,
    max_rows_in_memory: int = -1,
) -> Initializer:
    """An initializer of a column of biases that keeps the stored ones of known classes."""
    return load_and_remap_matrix_initializer(
        ckpt_path,
        bias_tensor_name,
        new_class_vocab_size,
        1,
        old_row_vocab_file=old_class_vocab_file,
        new_row_vocab_file=new_class_vocab_file,
        num_row_oov_buckets=num_class_oov_buckets,
        initializer=initializer,
        max_rows_in_memory=max_rows_in_memory,
    )


def load_variable_slot_initializer(
    ckpt_path: str,
    old_tensor_name: str,
    primary_partition_info: Any,
    new_row_vocab_size: int,
    new_col_vocab_size: int,
    old_row_vocab_file: str | None = None,
    new_row_vocab_file: str | None = None,
    old_col_vocab_file: str | None = None,
    new_col_vocab_file: str | None = None,
    num_row_oov_buckets: int = 0,
    num_col_oov_buckets: int = 0,
    initializer: Initializer | None = None,
    max_rows_in_memory: int = -1,
) -> Initializer:
    """`load_and_remap_matrix_initializer` for an optimizer's slot, which lies where its variable's part does."""
    sizes = new_row_vocab_size, new_col_vocab_size, -1
    files = old_row_vocab_file, new_row_vocab_file, old_col_vocab_file, new_col_vocab_file
    buckets = num_row_oov_buckets, num_col_oov_buckets
    whole = load_and_remap_matrix_initializer(
        ckpt_path, old_tensor_name, *sizes, *files, *buckets, initializer, max_rows_in_memory
    )

    def initialize(shape: Sequence[int], dtype: DType = dtypes.float32, partition_info: Any = None) -> Tensor:
        del partition_info  # A slot has none of its own.
        return whole(shape, dtype, primary_partition_info)

    return initialize

"""The ops that load a matrix from a checkpoint whose rows or columns belong to another vocabulary."""

from __future__ import annotations

import numpy as np

from eddyflow.formats import checkpoints
from eddyflow.graph import Dims, Operation, Value, dtypes, register
from eddyflow.io_ops.checkpoints import FileOp
from eddyflow.io_ops.files import file_content, single_string


def _words(path: Value) -> list[bytes]:
    return file_content(single_string(path)).splitlines()


@register
class GenerateVocabRemapping(FileOp):
    """For a range of the new vocabulary's words, their lines in the old one, or -1."""

    signature = "new_vocab_file: string, old_vocab_file: string -> remapping: int64, num_present: int32"
    attrs = "new_vocab_offset: int; num_new_vocab: int; old_vocab_size: int = -1"

    def shapes(self, op: Operation) -> list[Dims]:
        return [(op.attrs["num_new_vocab"],), ()]

    def kernel(self, op: Operation, new_file: Value, old_file: Value) -> Value:
        new, old, old_size = _words(new_file), _words(old_file), op.attrs["old_vocab_size"]
        start = op.attrs["new_vocab_offset"]
        end = start + op.attrs["num_new_vocab"]
        if not 0 <= start <= end <= len(new):
            raise ValueError(f"The new vocabulary has {len(new)} words, so none from {start} up to {end}")
        if old_size > len(old):
            raise ValueError(f"The old vocabulary has {len(old)} words, not {old_size}")
        old = old if old_size < 0 else old[:old_size]
        lines = {word: line for line, word in enumerate(old)}
        if len(lines) < len(old):
            raise ValueError("The old vocabulary lists a word twice")
        remapping = np.array([lines.get(word, -1) for word in new[start:end]], np.int64)
        return remapping, np.array(np.count_nonzero(remapping >= 0), np.int32)


def _checked(remapping: Value, count: int, old_count: int, what: str) -> Value:
    if remapping.shape != (count,):
        raise ValueError(f"The matrix is to have {count} {what}, but their remapping has the shape {remapping.shape}")
    if remapping.max(initial=-1) >= old_count:
        raise ValueError(f"The remapping asks for {remapping.max()} among the stored matrix's {old_count} {what}")
    return remapping


@register
class LoadAndRemapMatrix(FileOp):
    """Chosen rows and columns of a stored matrix. The cells of a -1 take `initializing_values`, row by row."""

    signature = (
        "ckpt_path: string, old_tensor_name: string, row_remapping: int64, col_remapping: int64, "
        "initializing_values: float32 -> output_matrix: float32"
    )
    attrs = "num_rows: int; num_cols: int; max_rows_in_memory: int = -1"  # The last changes no result.

    def shape(self, op: Operation) -> Dims:
        return op.attrs["num_rows"], op.attrs["num_cols"]

    def kernel(self, op: Operation, path: Value, name: Value, rows: Value, columns: Value, fresh: Value) -> Value:
        (old,) = checkpoints.restore_tensors(path.item(), [name.item()], [b""], [dtypes.float32])
        if old.ndim != 2:
            raise ValueError(f"The stored tensor {name.item()!r} has the shape {old.shape}, not a matrix's")
        rows = _checked(rows, op.attrs["num_rows"], old.shape[0], "rows")
        columns = columns if columns.size else np.arange(old.shape[1])
        columns = _checked(columns, op.attrs["num_cols"], old.shape[1], "columns")
        kept = np.outer(rows >= 0, columns >= 0)
        if fresh.size != np.count_nonzero(~kept):
            raise ValueError(f"{np.count_nonzero(~kept)} cells are new, but initializing_values has {fresh.size}")
        result = np.empty(kept.shape, np.float32)
        result[kept], result[~kept] = old[np.ix_(rows[rows >= 0], columns[columns >= 0])].ravel(), fresh.ravel()
        return result

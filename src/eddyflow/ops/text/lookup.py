"""Lookup tables, each of which is a dict that its session keeps."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Context, Dims, DType, Op, Operation, Value, dtypes, errors, register, shapes
from eddyflow.ops.paths import local_path

WHOLE_LINE, LINE_NUMBER = -2, -1  # In place of a column of a text file.


class Table:
    def __init__(self, op: Operation) -> None:
        self.types = op.attrs["key_dtype"], op.attrs["value_dtype"]
        self.value_shape = op.attrs.get("value_shape", ())
        self.is_mutable = self.is_ready = op.type.startswith("Mutable")
        self.entries: dict[Any, Any] = {}
        self.lock = threading.RLock()  # A signal handler may save the table in the middle of a lookup.

    def check(self, *types: DType) -> None:
        if types != self.types[: len(types)]:
            raise ValueError(f"The table maps {self.types[0].name} to {self.types[1].name}, but got {list(types)}")

    def pairs(self, keys: Value, values: Value) -> list[tuple[Any, Any]]:
        self.check(dtypes.as_dtype(keys.dtype), dtypes.as_dtype(values.dtype))
        if values.shape != keys.shape + self.value_shape:
            raise ValueError(f"Expected shape {keys.shape + self.value_shape} for the values, got {values.shape}")
        return list(zip(keys.ravel().tolist(), values.reshape(keys.size, *self.value_shape).tolist()))

    def find(self, keys: Value, default: Value) -> Value:
        find, missing = self.entries.get, default.tolist()
        return self.value_array([find(key, missing) for key in keys.ravel().tolist()], keys.shape)

    def insert(self, keys: Value, values: Value) -> None:
        self._changeable().update(self.pairs(keys, values))

    def remove(self, keys: Value) -> None:
        for key in keys.ravel().tolist():
            self._changeable().pop(key, None)

    def _changeable(self) -> dict[Any, Any]:
        if not self.is_mutable:
            raise errors.UnimplementedError.of("This table cannot change. Use a MutableHashTable.")
        return self.entries

    def exported(self) -> tuple[Value, Value]:
        return list(self.entries), self.value_array(list(self.entries.values()), (len(self.entries),))

    def restore(self, keys: Value, values: Value) -> None:
        """Take the entries that `exported` gave."""
        self.load(self.pairs(keys, values))

    def load(self, pairs: list[tuple[Any, Any]]) -> None:
        """Replace the entries. A fixed table takes only one set of them, in which a key has one value."""
        entries = dict(pairs)
        if not self.is_mutable:
            for key, value in pairs:
                if entries[key] is not value and entries[key] != value:
                    raise errors.FailedPreconditionError.of(
                        f"HashTable has different value for same key. Key {key!r} has {value!r} and {entries[key]!r}"
                    )
            if self.is_ready and entries != self.entries:
                raise errors.FailedPreconditionError.of("Table was already initialized with different data.")
        self.entries, self.is_ready = entries, True

    def value_array(self, values: list[Any], outer: tuple[int, ...]) -> Value:
        return np.array(values, self.types[1].numpy).reshape(outer + self.value_shape)


class TableHandle(Op):
    """Gives its session's table. Graphs from before TensorFlow 1.2 have handles of type string."""

    effect = True
    differentiable = False

    def __init__(self, type: str, attrs: str = "") -> None:
        self.type = type
        self.signature = f"-> table_handle: {'resource' if type.endswith('V2') else 'string'}"
        self.attrs = (
            "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = False; "
            f"key_dtype: type; value_dtype: type; {attrs}"
        )

    def shape(self, op: Operation) -> Dims:
        return ()

    def new_table(self, op: Operation, *inputs: Value) -> Table:
        return Table(op)

    def run(self, context: Context, op: Operation, *inputs: Value) -> Value:
        return context.resource(
            ("table", op.attrs["container"], op.attrs["shared_name"] or op.name), lambda: self.new_table(op, *inputs)
        )


for _version in ("", "V2"):
    register(TableHandle(f"HashTable{_version}"))
    register(TableHandle(f"MutableHashTable{_version}"))
    register(TableHandle(f"MutableHashTableOfTensors{_version}", attrs="value_shape: shape = ()"))


class TableOp(Op):
    """An op on the table at its first input. `operands` is the rest of its signature."""

    operands = ""
    effect = True
    differentiable = False

    def __init__(self, version: str) -> None:
        self.type = type(self).__name__ + version
        self.signature = f"table_handle: {'resource' if version else 'string'}, {self.operands}"

    def kernel(self, op: Operation, handle: Value, *inputs: Value) -> Value:
        table = handle if isinstance(handle, Table) else handle.item()
        with table.lock:
            return self.on(table, op, *inputs)

    def on(self, table: Table, op: Operation, *inputs: Any, **unused: Any) -> Value:
        raise NotImplementedError


def _holds_single_keys(op: Operation) -> bool:
    """Whether the op's table is known to be one whose keys are scalars."""
    return type(op.inputs[0].op.definition) is TableHandle


def _value_dims(op: Operation, outer: Dims) -> Dims:
    known = outer is not None and _holds_single_keys(op)
    return outer + op.inputs[0].op.attrs.get("value_shape", ()) if known else None


class LookupTableFind(TableOp):
    operands = "keys: Tin, default_value: Tout -> values: Tout"

    def shape(self, op: Operation) -> Dims:
        return _value_dims(op, op.inputs[1].dims)

    def on(self, table: Table, op: Operation, keys: Value, default: Value) -> Value:
        table.check(op.attrs["Tin"], op.attrs["Tout"])
        if not table.is_ready:
            raise errors.FailedPreconditionError.of("Table not initialized. Run tf.tables_initializer() first.")
        shapes.merge(default.shape, table.value_shape)
        return table.find(keys, default)


class LookupTableSize(TableOp):
    operands = "-> size: int64"

    def shape(self, op: Operation) -> Dims:
        return ()

    def on(self, table: Table, op: Operation) -> Value:
        return len(table.entries)


class LookupTableExport(TableOp):
    operands = "-> keys: Tkeys, values: Tvalues"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(None,) if _holds_single_keys(op) else None, _value_dims(op, (None,))]

    def on(self, table: Table, op: Operation) -> Value:
        table.check(op.attrs["Tkeys"], op.attrs["Tvalues"])
        return table.exported()


class LookupTableImport(TableOp):
    operands = "keys: Tin, values: Tout ->"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        if _holds_single_keys(op):
            shapes.merge(_value_dims(op, op.inputs[1].dims), op.inputs[2].dims)
        return []

    def on(self, table: Table, op: Operation, keys: Value, values: Value) -> None:
        table.restore(keys, values)


class InitializeTable(LookupTableImport):
    operands = "keys: Tkey, values: Tval ->"


class LookupTableInsert(TableOp):
    operands = LookupTableImport.operands

    def on(self, table: Table, op: Operation, keys: Value, values: Value) -> None:
        table.insert(keys, values)


class LookupTableRemove(TableOp):
    operands = "keys: Tin ->"

    def on(self, table: Table, op: Operation, keys: Value) -> None:
        table.check(op.attrs["Tin"])
        table.remove(keys)


def _field(line: bytes, number: int, column: int, delimiter: bytes, dtype: DType) -> Any:
    if column == LINE_NUMBER:
        return number
    fields = [line] if column == WHOLE_LINE else line.split(delimiter)[column:]
    if not fields:
        raise ValueError(f"it has no column {column}")
    return fields[0] if dtype is dtypes.string else int(fields[0]) if dtype.is_integer else float(fields[0])


class InitializeTableFromTextFile(TableOp):
    operands = "filename: string ->"
    attrs = r"key_index: int; value_index: int; vocab_size: int = -1; delimiter: string = '\t'"

    def on(self, table: Table, op: Operation, filename: Value) -> None:
        path, wanted = local_path(filename.item()), op.attrs["vocab_size"]
        try:
            with open(path, "rb") as file:
                lines = [line.replace(b"\r", b"").removesuffix(b"\n") for line in file]
        except OSError as error:
            kind = errors.NotFoundError if isinstance(error, FileNotFoundError) else errors.FailedPreconditionError
            raise kind.of(f"{path}; {error.strerror}") from None
        if wanted > len(lines):
            raise ValueError(f"Invalid vocab_size in {path}: expected {wanted} but got {len(lines)}")
        columns, delimiter = (op.attrs["key_index"], op.attrs["value_index"]), op.attrs["delimiter"].encode()
        pairs: list[Any] = []
        for number, line in enumerate(lines if wanted < 0 else lines[:wanted]):
            try:
                if not line:
                    raise ValueError("it is empty")
                pairs.append(
                    [_field(line, number, column, delimiter, dtype) for column, dtype in zip(columns, table.types)]
                )
            except ValueError as error:
                raise ValueError(f"Invalid content in {path} at line {number + 1}: {error}") from None
        table.load(pairs)


for _kind in (
    LookupTableFind,
    LookupTableSize,
    LookupTableExport,
    LookupTableImport,
    InitializeTable,
    LookupTableInsert,
    InitializeTableFromTextFile,
):
    register(_kind(""))
    register(_kind("V2"))
register(LookupTableRemove("V2"))

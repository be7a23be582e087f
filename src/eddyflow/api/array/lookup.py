"""Lookup tables: `tf.lookup` and `tf.contrib.lookup`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from typing_extensions import override

from eddyflow.api.array import arrays
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.framework.graphs import add_to_collection, get_collection, group, init_scope
from eddyflow.api.framework.wrapping import either
from eddyflow.api.ragged.tensor import RaggedTensor
from eddyflow.api.saving.saveables import SaveableObject, SaveSpec
from eddyflow.graph import DType, GraphKeys, Operation, Tensor, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import dtype_of
from eddyflow.ops.sizes import shaped
from eddyflow.ops.text import lookup


def tables_initializer(name: str = "init_all_tables") -> Operation:
    """An op that fills every lookup table of the default graph."""
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


@contextmanager
def _outermost(name: str | None, default_name: str) -> Iterator[str]:
    """A table made in a loop, a branch or a dataset's function is made once, outside it."""
    with init_scope(), name_scope(name, default_name) as scope:
        yield scope


class TableInitializerBase:
    """The base of the objects that fill a lookup table."""

    _shared_name = ""  # Tables that are filled from the same source are one table in a session.

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype).base_dtype, as_dtype(value_dtype).base_dtype

    def initialize(self, table: LookupInterface) -> Operation:
        raise NotImplementedError


class KeyValueTensorInitializer(TableInitializerBase):
    """Fills a table from a vector of keys and a vector of values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        self._name = name
        with init_scope():
            self._keys, self._values = convert(keys, key_dtype, "keys"), convert(values, value_dtype, "values")
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: LookupInterface) -> Operation:
        with name_scope(self._name, "key_value_init"):
            op = raw.LookupTableImportV2(table.resource_handle, self._keys, self._values)
        add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
        return op


class TextFileIndex:
    """The special column numbers of a `TextFileInitializer`: the whole line, and the line's number."""

    WHOLE_LINE, LINE_NUMBER = lookup.WHOLE_LINE, lookup.LINE_NUMBER


class TextFileInitializer(TableInitializerBase):
    """Fills a table from a text file, with one key and one value from each line."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if not isinstance(filename, Tensor) and not filename:
            raise ValueError("The name of a vocabulary file is required.")
        for index, dtype in ((key_index, self.key_dtype), (value_index, self.value_dtype)):
            if index < -2 or (index == -1 and dtype is not dtypes.int64) or (index == -2 and dtype.kind not in "iS"):
                raise ValueError(f"The column index {index} cannot give values of type {dtype.name}")
        if vocab_size is not None and vocab_size < 1:
            raise ValueError(f"`vocab_size` has to be positive, and is {vocab_size}.")
        self._filename, self._name = os.fspath(filename) if isinstance(filename, os.PathLike) else filename, name
        self._layout = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
        }
        if isinstance(self._filename, str):
            parts = ["hash_table", self._filename, *([vocab_size] if vocab_size else []), key_index, value_index]
            self._shared_name = "_".join(map(str, parts))
            if (delimiter, self.key_dtype.kind, self.value_dtype.kind) not in (("\t", "S", "i"), ("\t", "i", "S")):
                # TensorFlow's name would also stand for a table that reads the file in another way.
                self._shared_name += f"_{self.key_dtype.name}_{self.value_dtype.name}_{delimiter.encode().hex()}"

    def initialize(self, table: LookupInterface) -> Operation:
        with name_scope(self._name, "text_file_init"):
            filename = convert(self._filename, dtypes.string, "asset_filepath")
            filename.shape.assert_is_compatible_with(())
            op = raw.InitializeTableFromTextFileV2(table.resource_handle, filename, **self._layout)
        add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
        if filename.op.type == "Const":
            add_to_collection(GraphKeys.ASSET_FILEPATHS, filename)
        return op


class TextFileStringTableInitializer(TextFileInitializer):
    """Fills a table from a text file, by default from each line's number to its text."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = -1,
        value_column_index: int = -2,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_string_table_init",
    ) -> None:
        super().__init__(
            filename, dtypes.int64, key_column_index, dtypes.string, value_column_index, vocab_size, delimiter, name
        )


class TextFileIdTableInitializer(TextFileInitializer):
    """Fills a table from a text file, by default from each line to its number."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = -2,
        value_column_index: int = -1,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_id_table_init",
        key_dtype: Any = dtypes.string,
    ) -> None:
        super().__init__(
            filename, key_dtype, key_column_index, dtypes.int64, value_column_index, vocab_size, delimiter, name
        )


class LookupInterface:
    """The base of lookup tables, which have a key dtype, a value dtype and `lookup`."""

    resource_handle: Any = None
    name: Any = None

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)

    def _keys(self, keys: Any) -> Tensor:
        if dtype_of(keys) not in (None, self.key_dtype):
            raise TypeError(f"The table's keys are {self.key_dtype}, but these are {dtype_of(keys)}.")
        return convert(keys, self.key_dtype, "keys")

    def _find(self, keys: Tensor) -> Tensor:
        raise NotImplementedError

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        with name_scope(name, f"{self.name}_Lookup", [keys]):
            if isinstance(keys, RaggedTensor):
                return keys.with_flat_values(self._find(self._keys(keys.flat_values)))
            if isinstance(keys, SparseTensor):
                return keys.with_values(self._find(self._keys(keys.values)))
            return self._find(self._keys(keys))


class _StoredTable(LookupInterface):
    default_value: Tensor

    @property
    def table_ref(self) -> Tensor:
        return self.resource_handle

    def _find(self, keys: Tensor) -> Tensor:
        found = raw.LookupTableFindV2(self.resource_handle, keys, self.default_value)
        return shaped(found, keys.shape.concatenate(self.default_value.shape))

    def size(self, name: str | None = None) -> Tensor:
        return raw.LookupTableSizeV2(self.resource_handle, name=name or f"{self.name}_Size")

    def export(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(
            raw.LookupTableExportV2(
                self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype, name=name or f"{self.name}_Export"
            )
        )


class StaticHashTable(_StoredTable):
    """A table from keys to values that is filled once, with a default value for other keys."""

    _shared_name = ""

    def __init__(self, initializer: TableInitializerBase, default_value: Any, name: str | None = None) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        with _outermost(name, "hash_table") as scope:
            self.default_value = shaped(convert(default_value, self.value_dtype), ())
            self.resource_handle = raw.HashTableV2(
                key_dtype=self.key_dtype,
                value_dtype=self.value_dtype,
                shared_name=self._shared_name or getattr(initializer, "_shared_name", ""),
                name=scope,
            )
            self.name = scope.split("/")[-2]
            self.initializer = self.init = initializer.initialize(self)


class HashTable(StaticHashTable):
    """The older name of `StaticHashTable`."""

    def __init__(
        self,
        initializer: TableInitializerBase,
        default_value: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        self._shared_name = shared_name or ""
        super().__init__(initializer, default_value, name)


class _TableSaveable(SaveableObject):
    def __init__(self, table: MutableHashTable, name: str) -> None:
        parts = zip(table.export(), ("keys", "values"))
        super().__init__(table, [SaveSpec(tensor, "", f"{name}-{part}") for tensor, part in parts], name)

    @override
    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Operation:
        return raw.LookupTableImportV2(self.op.resource_handle, *restored_tensors)


class MutableHashTable(_StoredTable):
    """A table from keys to values that the graph can change as it runs."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        with _outermost(name, "MutableHashTable") as scope:
            self.default_value = convert(default_value, self.value_dtype)
            types, dims = {"key_dtype": key_dtype, "value_dtype": value_dtype}, self.default_value.dims
            self.resource_handle = (
                raw.MutableHashTableOfTensorsV2(value_shape=dims, name=scope, **types)
                if dims
                else raw.MutableHashTableV2(name=scope, **types)
            )
            self.name = scope.split("/")[-2]
            self._saveable = _TableSaveable(self, name or self.name)
            if checkpoint:
                add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self._saveable)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_insert", [self.resource_handle]):
            return raw.LookupTableInsertV2(self.resource_handle, self._keys(keys), convert(values, self.value_dtype))

    def remove(self, keys: Any, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_remove", [self.resource_handle]):
            return raw.LookupTableRemoveV2(self.resource_handle, self._keys(keys))


class DenseHashTable(MutableHashTable):
    """A mutable table whose keys may be vectors. It sets two keys aside, to mark its empty and its freed buckets."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str | None = "MutableDenseHashTable",
        checkpoint: bool = True,
    ) -> None:
        LookupInterface.__init__(self, key_dtype, value_dtype)
        with _outermost(name, "MutableDenseHashTable") as scope:
            self.default_value = convert(default_value, self.value_dtype)
            self._empty_key = convert(empty_key, self.key_dtype, "empty_key")
            self.resource_handle = raw.MutableDenseHashTableV2(
                self._empty_key,
                convert(deleted_key, self.key_dtype, "deleted_key"),
                value_dtype=self.value_dtype,
                value_shape=self.default_value.dims,
                initial_num_buckets=initial_num_buckets,
                name=scope,
            )
            self.name = scope.split("/")[-2]
            self._saveable = _TableSaveable(self, name or self.name)
            if checkpoint:
                add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self._saveable)

    def _find(self, keys: Tensor) -> Tensor:
        found = raw.LookupTableFindV2(self.resource_handle, keys, self.default_value)
        outer = keys.shape[:-1] if self._empty_key.rank else keys.shape
        return shaped(found, outer.concatenate(self.default_value.shape))

    insert_or_assign, erase = MutableHashTable.insert, MutableHashTable.remove


class HasherSpec(NamedTuple):
    """Names the hash, with its key if it has one, that gives unknown strings their buckets."""

    hasher: str
    key: Any


FastHashSpec = HasherSpec("fasthash", None)


def StrongHashSpec(key: Sequence[int]) -> HasherSpec:
    """Chooses the keyed hash of `string_to_hash_bucket_strong` for a table's unknown keys."""
    if len(key) != 2 or not all(isinstance(half, int) for half in key):
        raise ValueError(f"key must be two integers, not {key!r}")
    return HasherSpec("stronghash", key)


class IdTableWithHashBuckets(LookupInterface):
    """Gives a key that `table` lacks one of `num_oov_buckets` ids after the table's own, chosen by its hash."""

    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        super().__init__(key_dtype or (table.key_dtype if table else dtypes.string), dtypes.int64)
        if self.key_dtype.kind not in "iS" or (table and table.value_dtype is not dtypes.int64):
            raise TypeError("A vocabulary table maps strings or integers to int64")
        if num_oov_buckets < (0 if table else 1):
            raise ValueError(f"Too few out-of-vocabulary buckets: {num_oov_buckets}")
        if not isinstance(hasher_spec, HasherSpec):
            raise TypeError(f"hasher_spec must be a HasherSpec, not {hasher_spec!r}")
        self._table, self._buckets, self._hasher = table, num_oov_buckets, hasher_spec
        self.name = (name or (table.name if table else "hash_bucket")).rstrip("/").rpartition("/")[2]
        self.resource_handle = table and table.resource_handle
        self.initializer = self.init = table.initializer if table else raw.NoOp()

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size"):
            return (self._table.size() if self._table else convert(0, dtypes.int64)) + self._buckets

    def _bucket(self, keys: Tensor) -> Tensor:
        if self._hasher.hasher not in ("fasthash", "legacy", "stronghash"):
            raise ValueError(f"Unknown hasher {self._hasher.hasher}")
        texts = raw.AsString(keys) if keys.dtype.is_integer else keys
        if self._hasher.hasher == "stronghash":
            return raw.StringToHashBucketStrong(texts, num_buckets=self._buckets, key=self._hasher.key)
        hashed = raw.StringToHashBucket if self._hasher.hasher == "legacy" else raw.StringToHashBucketFast
        return hashed(texts, num_buckets=self._buckets)

    def _find(self, keys: Tensor) -> Tensor:
        if not self._table:
            return self._bucket(keys)
        ids = self._table.lookup(cast(keys, self._table.key_dtype))
        if not self._buckets:
            return ids
        return raw.SelectV2(raw.NotEqual(ids, self._table.default_value), ids, self._bucket(keys) + self._table.size())


class StaticVocabularyTable(IdTableWithHashBuckets):
    """A table of ids that hashes each unknown key into one of `num_oov_buckets` further ids."""

    def __init__(
        self, initializer: Any, num_oov_buckets: int, lookup_key_dtype: Any = None, name: str | None = None
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError("num_oov_buckets must be greater than 0.")
        super().__init__(
            initializer and StaticHashTable(initializer, -1), num_oov_buckets, FastHashSpec, name, lookup_key_dtype
        )


def _stored_type(key_dtype: Any) -> DType:
    if as_dtype(key_dtype).kind not in "iS":
        raise TypeError("The keys have to be integers or strings.")
    return dtypes.int64 if as_dtype(key_dtype).is_integer else dtypes.string


def _id_table(
    initializer: TableInitializerBase, default_value: Any, buckets: int, hasher_spec: HasherSpec, key_dtype: Any
) -> Any:
    table = StaticHashTable(initializer, default_value)
    return IdTableWithHashBuckets(table, buckets, hasher_spec, key_dtype=key_dtype) if buckets else table


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = -2,
    value_column_index: int = -1,
    delimiter: str = "\t",
) -> Any:
    """A table from each word of a vocabulary file to its line number."""
    with _outermost(name, "string_to_index"):
        source = TextFileIdTableInitializer(
            vocabulary_file,
            key_column_index,
            value_column_index,
            vocab_size,
            delimiter,
            "table_init",
            _stored_type(key_dtype),
        )
        return _id_table(source, default_value, num_oov_buckets, hasher_spec, key_dtype)


def _vocabulary(items: Any, old_items: Any) -> tuple[Tensor, Tensor]:
    """The items and their positions. `tf.contrib.lookup` calls the items `mapping`."""
    items = either("vocabulary_list", items, "mapping", old_items)
    if items is None:
        raise ValueError("vocabulary_list must be specified.")
    items = convert(items)
    return items, cast(raw.Range(0, arrays.size(items), 1), dtypes.int64)


def index_table_from_tensor(
    vocabulary_list: Any = None,
    num_oov_buckets: int = 0,
    default_value: Any = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
    mapping: Any = None,
) -> Any:
    """A table from each entry of a vector to its position."""
    with _outermost(name, "string_to_index"):
        keys, ids = _vocabulary(vocabulary_list, mapping)
        if _stored_type(keys.dtype) is not _stored_type(dtype):
            raise ValueError(f"Expected a vocabulary of type {as_dtype(dtype).name}, got {keys.dtype.name}.")
        source = KeyValueTensorInitializer(cast(keys, _stored_type(dtype)), ids, name="table_init")
        return _id_table(source, default_value, num_oov_buckets, hasher_spec, dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = -1,
    value_column_index: int = -2,
    delimiter: str = "\t",
) -> StaticHashTable:
    """A table from each line number of a vocabulary file to its word."""
    with _outermost(name, "index_to_string"):
        return StaticHashTable(
            TextFileStringTableInitializer(
                vocabulary_file, key_column_index, value_column_index, vocab_size, delimiter, "table_init"
            ),
            default_value,
        )


def index_to_string_table_from_tensor(
    vocabulary_list: Any = None, default_value: Any = "UNK", name: str | None = None, mapping: Any = None
) -> StaticHashTable:
    """A table from each position in a vector of strings to the string there."""
    with _outermost(name, "index_to_string"):
        texts, ids = _vocabulary(vocabulary_list, mapping)
        return StaticHashTable(KeyValueTensorInitializer(ids, texts, name="table_init"), default_value)


def string_to_index(tensor: Any, mapping: Any, default_value: Any = -1, name: str | None = None) -> Any:
    """The positions of the given strings in `mapping`, through a new table that must be initialised."""
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: Any = "UNK", name: str | None = None) -> Any:
    """The strings of `mapping` at the given positions, through a new table that must be initialised."""
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)

"""TensorFlow's dataset ops. Each builds one node of the tree, which its result holds."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from eddyflow.data import nodes, rewrites
from eddyflow.data.blocks import Block
from eddyflow.data.effects import Effects
from eddyflow.data.nodes import Node
from eddyflow.formats import records
from eddyflow.graph import Dims, Op, Operation, Value, errors, register
from eddyflow.io_ops import batches
from eddyflow.io_ops.sparse_records import sparse_rows
from eddyflow.ops.conversion import single_string
from eddyflow.ops.paths import local_path

STRUCTURE = "output_types: list(type) = []; output_shapes: list(shape) = []"
_SLICES = "Toutput_types: list(type); output_shapes: list(shape) = []"


class Arguments(SimpleNamespace):
    """An op's inputs by name, with a tuple for a list. Its functions are there too, as closures."""

    def number(self, name: str) -> int:
        if np.ndim(value := getattr(self, name)):
            raise ValueError(f"{name} must be a scalar, but has the shape {list(value.shape)}")
        return int(value)

    def positive(self, name: str, label: str = "") -> int:
        if (value := self.number(name)) <= 0:
            raise ValueError(f"{label or name} must be greater than zero.")
        return value

    def text(self, name: str) -> bytes:
        return single_string(getattr(self, name))

    @property
    def source(self) -> Node:
        return nodes.as_node(self.input_dataset)


class DatasetOp(Op):
    effect = repeatable = True
    differentiable = False
    element_effects = Effects.NONE  # Those of reading its elements, other than through its inputs and functions.

    def shape(self, op: Operation) -> Dims:
        return ()

    def arguments(self, op: Operation, inputs: Sequence[Value]) -> Arguments:
        found, position = Arguments(), 0
        for arg in self.spec.inputs:
            count = len(arg.dtypes(op.attrs))
            values = batches.frozen_element(inputs[position : position + count])
            setattr(found, arg.name, values if arg.is_list else values[0])
            position += count
        for attr, captured in self.functions.items():
            setattr(
                found,
                attr,
                nodes.Closure(op.attrs[attr], getattr(found, captured), not op.attrs.get("preserve_cardinality")),
            )
        return found


class NodeOp(DatasetOp):
    def __init__(
        self, type: str, inputs: str, attrs: str, functions: dict[str, str], build: Callable[[Any, Arguments], Node]
    ) -> None:
        self.type, self.functions, self.build = type, functions, build
        self.signature = f"{inputs} -> handle: variant"
        self.attrs = "; ".join([attrs, *(f"{name}: object" for name in functions)])
        self.aliases = (f"Experimental{type}",) if type in _ONCE_EXPERIMENTAL else ()

    def kernel(self, op: Operation, *inputs: Value) -> Node:
        return self.build(op.attrs, self.arguments(op, inputs))


_ONCE_EXPERIMENTAL = {
    f"{name}Dataset"
    for name in """CSV DenseToSparseBatch DirectedInterleave GroupByReducer GroupByWindow IgnoreErrors Map MapAndBatch
    MaxIntraOpParallelism ParallelInterleave PrivateThreadPool Random Scan TakeWhile Unbatch Unique""".split()
}


def _source(type: str, inputs: str, attrs: str = "") -> Callable[[Any], Any]:
    def add(build: Any) -> Any:
        register(NodeOp(type, inputs, attrs, {}, build))
        return build

    return add


def _transformation(type: str, inputs: str = "", attrs: str = "", **functions: str) -> Callable[[Any], Any]:
    def add(build: Any) -> Any:
        lists = [text.split(":")[1].strip() for text in inputs.split(",") if text.split(":")[0].strip() in captured]
        structure = "output_shapes: list(shape) = []" if "Toutput_types" in attrs else STRUCTURE
        declared = "; ".join([structure, attrs, *(f"{name}: list(type)" for name in lists)])
        register(NodeOp(type, f"input_dataset: variant, {inputs}", declared, functions, build))
        return build

    captured = set(functions.values())
    return add


Attrs = dict[str, Any]
_CAPTURED = "other_arguments: Targuments"
_OF_MAPS = "use_inter_op_parallelism: bool = True; preserve_cardinality: bool = False"

# Sources


@_source("TensorDataset", "components: Toutput_types", _SLICES)
def _tensors(_: Attrs, given: Arguments) -> Node:
    return nodes.InMemory(Block.of_element(given.components))


@_source("TensorSliceDataset", "components: Toutput_types", _SLICES)
def _slices(_: Attrs, given: Arguments) -> Node:
    count = batches.row_count(given.components)
    return nodes.InMemory(Block(count, given.components) if count else None)


@_source("SparseTensorSliceDataset", "indices: int64, values: Tvalues, dense_shape: int64")
def _sparse_slices(_: Attrs, given: Arguments) -> Node:
    rows = sparse_rows(given.indices, given.values, given.dense_shape)
    return nodes.InMemory(Block.of_elements(rows) if rows else None)


@_source("RangeDataset", "start: int64, stop: int64, step: int64", STRUCTURE)
def _range(_: Attrs, given: Arguments) -> Node:
    if not given.number("step"):
        raise ValueError("step must be a non-zero integer.")
    return nodes.Range(*map(given.number, ("start", "stop", "step")))


@_source("RandomDataset", "seed: int64, seed2: int64", STRUCTURE)
def _random(_: Attrs, given: Arguments) -> Node:
    return nodes.RandomWords((given.number("seed"), given.number("seed2")))


def _files(given: Arguments) -> tuple[tuple[bytes, ...], str]:
    if given.filenames.ndim > 1:
        raise ValueError("`filenames` needs rank 0 or 1.")
    compression = given.text("compression_type").decode() if hasattr(given, "compression_type") else ""
    if compression:
        records.window_bits(compression)
    return tuple(given.filenames.ravel().tolist()), compression


_FILES = "filenames: string, compression_type: string, buffer_size: int64"
_FIXED = "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64, buffer_size: int64"


@_source("TFRecordDataset", _FILES)
def _tf_records(_: Attrs, given: Arguments) -> Node:
    return nodes.TFRecords(*_files(given))


@_source("TextLineDataset", _FILES)
def _text_lines(_: Attrs, given: Arguments) -> Node:
    return nodes.TextLines(*_files(given))


@_source("FixedLengthRecordDataset", _FIXED)
@_source("FixedLengthRecordDatasetV2", f"{_FIXED}, compression_type: string")
def _fixed_length(_: Attrs, given: Arguments) -> Node:
    header, footer = given.number("header_bytes"), given.number("footer_bytes")
    if min(header, footer) < 0:
        raise ValueError("header_bytes and footer_bytes must not be negative.")
    return nodes.FixedLengthRecords(*_files(given), given.positive("record_bytes"), header, footer)


@_source(
    "CSVDataset",
    f"""{_FILES}, header: bool, field_delim: string, use_quote_delim: bool, na_value: string, select_cols: int64,
    record_defaults: output_types""",
    STRUCTURE,
)
def _csv(_: Attrs, given: Arguments) -> Node:
    columns, delimiter = given.select_cols.tolist(), given.text("field_delim")
    if columns != sorted(set(columns)) or min(columns, default=0) < 0:
        raise ValueError("select_cols should be strictly increasing indices, and not negative")
    if len(columns) not in (0, len(given.record_defaults)):
        raise ValueError("select_cols should match output size")
    if len(delimiter) != 1 or any(default.size > 1 for default in given.record_defaults):
        raise ValueError("field_delim must be one character, and each default at most one value")
    layout = given.record_defaults, delimiter, bool(given.use_quote_delim), given.text("na_value"), tuple(columns)
    paths, compression = _files(given)
    return nodes.CsvRecords(paths, compression, bool(given.header), *layout)


@register
class PythonGeneratorDataset(DatasetOp):
    """Ours. Its attributes are Python functions, which no file can hold."""

    signature = "arguments: T -> handle: variant"
    attrs = "T: list(type); items: object = None; convert: object = None"
    element_effects = Effects.CALLS

    def kernel(self, op: Operation, *inputs: Value) -> Node:
        if op.attrs["items"] is None:
            raise errors.UnimplementedError.of(
                "A Python generator is not stored in a graph file. Feed the outputs of the IteratorGetNext op, "
                "or build the dataset again."
            )
        return nodes.Generator(op.attrs["items"], op.attrs["convert"], batches.frozen_element(inputs))


@register
class Pipeline(DatasetOp):
    """What eddyflow 0.1 wrote into graph files in place of a whole dataset."""

    signature = "arguments: T -> handle: variant"
    attrs = "T: list(type)"

    def kernel(self, op: Operation, *inputs: Value) -> Node:
        raise errors.UnimplementedError.of(
            "This graph file holds no tf.data pipeline, only its place. Feed the outputs of the IteratorGetNext op, "
            "or build the dataset again."
        )


# Several inputs


@_source("ZipDataset", "input_datasets: N*variant", STRUCTURE)
def _zip(_: Attrs, given: Arguments) -> Node:
    return nodes.Zip(tuple(map(nodes.as_node, given.input_datasets)))


@_transformation("ConcatenateDataset", "another_dataset: variant")
def _concatenate(_: Attrs, given: Arguments) -> Node:
    return nodes.Concatenate((given.source, nodes.as_node(given.another_dataset)))


@_source("DirectedInterleaveDataset", "selector_input_dataset: variant, data_input_datasets: N*variant", STRUCTURE)
def _choose(_: Attrs, given: Arguments) -> Node:
    sources = tuple(map(nodes.as_node, given.data_input_datasets))
    return nodes.Choose(nodes.as_node(given.selector_input_dataset), sources)


# Choosing and ordering elements


@_transformation("RepeatDataset", "count: int64")
def _repeat(_: Attrs, given: Arguments) -> Node:
    return nodes.Repeat(given.source, given.number("count"))


@_transformation("TakeDataset", "count: int64")
def _take(_: Attrs, given: Arguments) -> Node:
    return nodes.Take(given.source, given.number("count"))


@_transformation("SkipDataset", "count: int64")
def _skip(_: Attrs, given: Arguments) -> Node:
    return nodes.Skip(given.source, given.number("count"))


@_transformation("ShardDataset", "num_shards: int64, index: int64", "require_non_empty: bool = False")
def _shard(_: Attrs, given: Arguments) -> Node:
    count, index = given.number("num_shards"), given.number("index")
    if not 0 <= index < count:
        raise ValueError(f"index must be in [0, num_shards), but they are {index} and {count}")
    return nodes.Shard(given.source, count, index)


def _shuffling(given: Arguments) -> tuple[Node, int, tuple[int, int], bool]:
    seeds = given.number("seed"), given.number("seed2")
    chosen = seeds if any(seeds) else (secrets.randbits(63), secrets.randbits(62) + 1)
    return given.source, given.positive("buffer_size"), chosen, any(seeds)


_SHUFFLING = "buffer_size: int64, seed: int64, seed2: int64"


@_transformation("ShuffleDataset", _SHUFFLING, "reshuffle_each_iteration: bool = True")
def _shuffle(attrs: Attrs, given: Arguments) -> Node:
    return nodes.Shuffle(*_shuffling(given), attrs["reshuffle_each_iteration"])


@_transformation("ShuffleAndRepeatDataset", f"{_SHUFFLING}, count: int64")
def _shuffle_and_repeat(_: Attrs, given: Arguments) -> Node:
    return nodes.ShuffleAndRepeat(*_shuffling(given), given.number("count"))


@_transformation("CacheDataset", "filename: string")
def _cache(attrs: Attrs, given: Arguments) -> Node:
    if not (name := given.text("filename")):
        return nodes.MemoryCache(given.source)
    return nodes.FileCache(given.source, local_path(name), len(attrs["output_types"]))


@_transformation("PrefetchDataset", "buffer_size: int64", "slack_period: int = 0; legacy_autotune: bool = True")
def _prefetch(_: Attrs, given: Arguments) -> Node:
    if (size := given.number("buffer_size")) < nodes.AUTOTUNE:
        raise ValueError("buffer_size must be >= 0, or AUTOTUNE")
    return nodes.Prefetch(given.source, size)


@_transformation("IgnoreErrorsDataset")
def _ignore_errors(_: Attrs, given: Arguments) -> Node:
    return nodes.IgnoreErrors(given.source)


@_transformation("UniqueDataset")
def _unique(_: Attrs, given: Arguments) -> Node:
    return nodes.Unique(given.source)


@_transformation("OptimizeDataset", "optimizations: string", "optimization_configs: list(string) = []")
@_transformation("ModelDataset", "", "algorithm: int = 0; cpu_budget: int = 0")
@_transformation("MaxIntraOpParallelismDataset", "max_intra_op_parallelism: int64")
@_transformation("PrivateThreadPoolDataset", "num_threads: int64")
def _hint(_: Attrs, given: Arguments) -> Node:
    """TensorFlow adds these to tune a pipeline. They leave its elements as they are."""
    return given.source


# Grouping elements


def _batching(given: Arguments) -> tuple[int, bool]:
    return given.positive("batch_size", "Batch size"), bool(getattr(given, "drop_remainder", False))


_PADDING = "batch_size: int64, padded_shapes: N*int64, padding_values: Toutput_types"


@_transformation("BatchDataset", "batch_size: int64")
@_transformation("BatchDatasetV2", "batch_size: int64, drop_remainder: bool", "parallel_copy: bool = False")
def _batch(_: Attrs, given: Arguments) -> Node:
    return nodes.Batch(given.source, *_batching(given))


@_transformation("PaddedBatchDataset", _PADDING, "Toutput_types: list(type)")
@_transformation(
    "PaddedBatchDatasetV2",
    f"{_PADDING}, drop_remainder: bool",
    "Toutput_types: list(type); parallel_copy: bool = False",
)
def _padded_batch(_: Attrs, given: Arguments) -> Node:
    if any(each.ndim != 1 for each in given.padded_shapes) or any(each.ndim for each in given.padding_values):
        raise ValueError("All padded shapes must be vectors, and all padding values scalars")
    sizes = tuple(tuple(each.tolist()) for each in given.padded_shapes)
    return nodes.PaddedBatch(given.source, *_batching(given), sizes, given.padding_values)


@_transformation("DenseToSparseBatchDataset", "batch_size: int64, row_shape: int64")
def _sparse_batch(_: Attrs, given: Arguments) -> Node:
    if given.row_shape.ndim != 1 or (given.row_shape < -1).any():
        raise ValueError(f"row_shape must be a vector of sizes that are at least -1, not {given.row_shape}")
    return nodes.SparseBatch(given.source, *_batching(given), tuple(given.row_shape.tolist()))


@_transformation("UnbatchDataset")
def _unbatch(_: Attrs, given: Arguments) -> Node:
    return nodes.Unbatch(given.source)


@_transformation("WindowDataset", "size: int64, shift: int64, stride: int64, drop_remainder: bool")
def _window(_: Attrs, given: Arguments) -> Node:
    size, shift, stride = (given.positive(name, f"Window {name}") for name in ("size", "shift", "stride"))
    return nodes.Window(given.source, size, shift, stride, bool(given.drop_remainder))


# Functions of elements


def _is_parallel(given: Arguments) -> bool:
    if not hasattr(given, "num_parallel_calls"):
        return False
    return given.number("num_parallel_calls") == nodes.AUTOTUNE or given.positive("num_parallel_calls") > 1


@_transformation("MapDataset", _CAPTURED, _OF_MAPS, f="other_arguments")
@_transformation(
    "ParallelMapDataset",
    f"{_CAPTURED}, num_parallel_calls: int32",
    f"{_OF_MAPS}; sloppy: bool = False",
    f="other_arguments",
)
def _map(_: Attrs, given: Arguments) -> Node:
    return nodes.Map(given.source, given.f, _is_parallel(given))


@_transformation(
    "MapAndBatchDataset",
    f"{_CAPTURED}, batch_size: int64, num_parallel_calls: int64, drop_remainder: bool",
    "preserve_cardinality: bool = False",
    f="other_arguments",
)
def _map_and_batch(attrs: Attrs, given: Arguments) -> Node:
    return nodes.MapAndBatch(_map(attrs, given), *_batching(given))


@_transformation("FilterDataset", _CAPTURED, predicate="other_arguments")
def _filter(_: Attrs, given: Arguments) -> Node:
    return nodes.Filter(given.source, given.predicate)


@_transformation("TakeWhileDataset", _CAPTURED, predicate="other_arguments")
def _take_while(_: Attrs, given: Arguments) -> Node:
    return nodes.TakeWhile(given.source, given.predicate)


@_transformation(
    "ScanDataset",
    f"initial_state: Tstate, {_CAPTURED}",
    "Tstate: list(type); preserve_cardinality: bool = False",
    f="other_arguments",
)
def _scan(_: Attrs, given: Arguments) -> Node:
    return nodes.Scan(given.source, given.f, given.initial_state)


@_transformation("FlatMapDataset", _CAPTURED, f="other_arguments")
def _flat_map(_: Attrs, given: Arguments) -> Node:
    return nodes.FlatMap(given.source, given.f)


_INTERLEAVING = f"{_CAPTURED}, cycle_length: int64, block_length: int64"


@_transformation("InterleaveDataset", _INTERLEAVING, f="other_arguments")
@_transformation(
    "ParallelInterleaveDatasetV2",
    f"{_INTERLEAVING}, num_parallel_calls: int64",
    "sloppy: bool = False",
    f="other_arguments",
)
@_transformation(
    "ParallelInterleaveDataset",
    f"{_INTERLEAVING}, sloppy: bool, buffer_output_elements: int64, prefetch_input_elements: int64",
    f="other_arguments",
)
def _interleave(_: Attrs, given: Arguments) -> Node:
    _is_parallel(given)
    is_chosen = given.number("cycle_length") != nodes.AUTOTUNE
    cycle = given.positive("cycle_length") if is_chosen else os.cpu_count() or 1
    return nodes.Interleave(given.source, given.f, cycle, given.positive("block_length"))


def _with_functions(type: str, *names: str) -> Callable[[Any], Any]:
    captured = {name: f"{name}_other_arguments" for name in names}
    return _transformation(type, ", ".join(f"{each}: T{each}" for each in captured.values()), **captured)


@_with_functions("GroupByWindowDataset", "key_func", "reduce_func", "window_size_func")
def _group_by_window(_: Attrs, given: Arguments) -> Node:
    return nodes.GroupByWindow(given.source, given.key_func, given.reduce_func, given.window_size_func)


@_with_functions("GroupByReducerDataset", "key_func", "init_func", "reduce_func", "finalize_func")
def _group_by_reducer(_: Attrs, given: Arguments) -> Node:
    return nodes.GroupByReducer(given.source, given.key_func, given.init_func, given.reduce_func, given.finalize_func)


@register
class DatasetCardinality(DatasetOp):
    aliases = ("ExperimentalDatasetCardinality",)
    signature = "input_dataset: variant -> cardinality: int64"

    def kernel(self, op: Operation, dataset: Value) -> Value:
        return min(rewrites.cardinality(nodes.as_node(dataset)), np.iinfo(np.int64).max)

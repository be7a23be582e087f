"""slim's datasets: records read through queues, and decoded into named items."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import eddyflow.v1 as tf


class Dataset:
    """Describes a data set: its files, their reader and decoder, and its size."""

    def __init__(
        self, data_sources: Any, reader: Any, decoder: Any, num_samples: int, items_to_descriptions: Any, **kwargs: Any
    ) -> None:
        self.data_sources, self.reader, self.decoder = data_sources, reader, decoder
        self.num_samples, self.items_to_descriptions = num_samples, items_to_descriptions
        vars(self).update(kwargs)


def get_data_files(data_sources: Any) -> list[str]:
    """The files that a path, a pattern or a list of them names."""
    sources = data_sources if isinstance(data_sources, (list, tuple)) else [data_sources]
    files = [path for source in sources for path in (tf.gfile.Glob(source) if set(source) & set("*?[") else [source])]
    if not files:
        raise ValueError(f"No data files found in {data_sources}")
    return files


def parallel_read(
    data_sources: Any,
    reader_class: Any,
    num_epochs: int | None = None,
    num_readers: int = 4,
    reader_kwargs: Any = None,
    shuffle: bool = True,
    dtypes: Any = None,
    capacity: int = 256,
    min_after_dequeue: int = 128,
    seed: Any = None,
    scope: Any = None,
) -> Any:
    """A key and a record at a time from files that several readers share."""
    with tf.name_scope(scope, "parallel_read"):
        files = tf.train.string_input_producer(get_data_files(data_sources), num_epochs, shuffle, seed)
        dtypes = dtypes or [tf.string, tf.string]
        queue = (
            tf.RandomShuffleQueue(capacity, min_after_dequeue, dtypes, seed=seed, name="common_queue")
            if shuffle
            else tf.FIFOQueue(capacity, dtypes, name="common_queue")
        )
        reads = [queue.enqueue(reader_class(**(reader_kwargs or {})).read(files)) for _ in range(num_readers)]
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, reads))
        return queue.dequeue()


def single_pass_read(data_sources: Any, reader_class: Any, reader_kwargs: Any = None, scope: Any = None) -> Any:
    """A key and a record at a time from one pass through the files, in order."""
    with tf.name_scope(scope, "single_pass_read"):
        files = tf.train.string_input_producer(get_data_files(data_sources), 1, False)
        return reader_class(**(reader_kwargs or {})).read(files)


class DataProvider:
    """Tensors by name, which give a new example at each run."""

    def __init__(self, items_to_tensors: dict[str, Any], num_samples: int) -> None:
        self._items, self._num_samples = items_to_tensors, num_samples

    def get(self, items: Any) -> list[Any]:
        if unknown := [item for item in items if item not in self._items]:
            raise ValueError(f"There are no items {unknown}, only {self.list_items()}")
        return [self._items[item] for item in items]

    def list_items(self) -> list[str]:
        return list(self._items)

    def num_samples(self) -> int:
        return self._num_samples


class DatasetDataProvider(DataProvider):
    """Reads and decodes the examples of a slim Dataset through queues."""

    def __init__(
        self,
        dataset: Dataset,
        num_readers: int = 1,
        reader_kwargs: Any = None,
        shuffle: bool = True,
        num_epochs: int | None = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: Any = None,
        scope: Any = None,
    ) -> None:
        key, record = parallel_read(
            dataset.data_sources,
            dataset.reader,
            num_epochs,
            num_readers,
            reader_kwargs,
            shuffle,
            None,
            common_queue_capacity,
            common_queue_min,
            seed,
            scope,
        )
        names = list(dataset.decoder.list_items())
        if record_key in names:
            raise ValueError(f"The record_key '{record_key}' is also the name of an item")
        super().__init__(
            {**dict(zip(names, dataset.decoder.decode(record, names))), record_key: key}, dataset.num_samples
        )


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """A queue that a queue runner keeps filled with `tensors`."""
    names = sorted(tensors) if isinstance(tensors, dict) else None
    members = [tensors[key] for key in names] if names else list(tensors)
    with tf.name_scope(name, "prefetch_queue", members):
        queue = (tf.PaddingFIFOQueue if dynamic_pad else tf.FIFOQueue)(
            capacity, [each.dtype for each in members], [each.shape for each in members], names, shared_name
        )
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(tensors)] * num_threads))
        return queue


@contextmanager
def QueueRunners(session: Any) -> Iterator[Any]:
    """A context in which the threads of the graph's queue runners are running."""
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coordinator)
    try:
        yield coordinator
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


class ItemHandler:
    """Makes one item from the parsed features named `keys`."""

    def __init__(self, keys: Any) -> None:
        self.keys = list(keys) if isinstance(keys, (list, tuple)) else [keys]

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define tensors_to_item")


class ItemHandlerCallback(ItemHandler):
    """Makes an item of a parsed Example by calling a function on its features."""

    def __init__(self, keys: Any, func: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__(keys)
        self._func = func

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        return self._func(keys_to_tensors)


class BoundingBox(ItemHandler):
    """Makes an item of a parsed Example by joining four features into rows of box corners."""

    def __init__(self, keys: Any = None, prefix: str = "") -> None:
        super().__init__([prefix + key for key in keys or ("ymin", "xmin", "ymax", "xmax")])
        if len(self.keys) != 4:
            raise ValueError(f"A bounding box has four keys, not {keys}")

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        sides = [keys_to_tensors[key] for key in self.keys]
        return tf.stack([getattr(side, "values", side) for side in sides], 1)


class Tensor(ItemHandler):
    """Makes an item of a parsed Example by taking one feature, reshaped on request."""

    def __init__(self, tensor_key: str, shape_keys: Any = None, shape: Any = None, default_value: Any = 0) -> None:
        if shape_keys and shape is not None:
            raise ValueError("Give either shape_keys or shape.")
        super().__init__([tensor_key, *([shape_keys] if isinstance(shape_keys, str) else shape_keys or ())])
        self._shape, self._default_value = shape, default_value

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        tensor, *sizes = (keys_to_tensors[key] for key in self.keys)
        shape = tf.reshape([getattr(size, "values", size) for size in sizes], [-1]) if sizes else self._shape
        if isinstance(tensor, tf.SparseTensor):
            tensor = tensor if shape is None else tf.sparse_reshape(tensor, shape)
            return tf.sparse_tensor_to_dense(tensor, self._default_value)
        return tensor if shape is None else tf.reshape(tensor, shape)


class Image(ItemHandler):
    """Makes an item of a parsed Example by decoding an encoded image."""

    def __init__(
        self,
        image_key: str | None = None,
        format_key: str | None = None,
        shape: Any = None,
        channels: int = 3,
        dtype: Any = "uint8",
        repeated: bool = False,
        dct_method: str = "",
    ) -> None:
        del dct_method  # There is one JPEG decoder.
        super().__init__([image_key or "image/encoded", format_key or "image/format"])
        self._shape, self._channels, self._dtype, self._repeated = shape, channels, tf.as_dtype(dtype), repeated

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        encoded, kind = (keys_to_tensors[key] for key in self.keys)

        def decode(data: Any) -> Any:
            image = tf.cond(
                tf.reduce_any(tf.equal(kind, ["raw", "RAW"])),
                lambda: tf.decode_raw(data, self._dtype),
                lambda: tf.cast(tf.image.decode_image(data, self._channels), self._dtype),
            )
            if self._shape is not None:
                return tf.reshape(image, self._shape)
            image.set_shape([None, None, self._channels])
            return image

        return tf.map_fn(decode, encoded, self._dtype) if self._repeated else decode(encoded)


class LookupTensor(Tensor):
    """Makes an item of a parsed Example by looking one feature up in a table."""

    def __init__(
        self, tensor_key: str, table: Any, shape_keys: Any = None, shape: Any = None, default_value: Any = ""
    ) -> None:
        super().__init__(tensor_key, shape_keys, shape, default_value)
        self._table = table

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        return self._table.lookup(super().tensors_to_item(keys_to_tensors))


class BackupHandler(ItemHandler):
    """The item of `handler`, or that of `backup` if it is empty."""

    def __init__(self, handler: ItemHandler, backup: ItemHandler) -> None:
        super().__init__(handler.keys + backup.keys)
        self._handler, self._backup = handler, backup

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        item = self._handler.tensors_to_item(keys_to_tensors)
        return tf.cond(tf.size(item) > 0, lambda: item, lambda: self._backup.tensors_to_item(keys_to_tensors))


class DataDecoder:
    """Subclasses define `decode(data, items)` and `list_items()`."""


class TFExampleDecoder(DataDecoder):
    """Parses a serialized Example and makes the requested items of it with their handlers."""

    def __init__(self, keys_to_features: dict[str, Any], items_to_handlers: dict[str, ItemHandler]) -> None:
        self._features, self._handlers = keys_to_features, items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._handlers)

    def decode(self, serialized_example: Any, items: Any = None) -> list[Any]:
        parsed = tf.parse_single_example(serialized_example, self._features)
        handlers = [self._handlers[item] for item in items or self._handlers]
        return [handler.tensors_to_item({key: parsed[key] for key in handler.keys}) for handler in handlers]

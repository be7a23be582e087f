"""The tutorials' MNIST reader. It reads the four files from a folder, and never downloads them."""

from __future__ import annotations

import gzip
import io
import math
import os
import struct
import zlib
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from eddyflow.api.numerical import random
from eddyflow.formats import records
from eddyflow.graph import as_dtype, dtypes, errors
from eddyflow.ops.paths import local_path


class Datasets(NamedTuple):
    """The three parts of a data set."""

    train: Any
    validation: Any
    test: Any


def _read_idx(f: BinaryIO, rank: int) -> np.ndarray:
    """An array of bytes in the IDX format, gzipped or plain: a magic number, each size, then the values."""
    label, data = getattr(f, "name", "the file"), f.read()
    try:
        stream: Any = gzip.GzipFile(fileobj=io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)
        magic, *sizes = struct.unpack(f">{rank + 1}I", stream.read(4 * rank + 4))
        if magic != 0x800 + rank or math.prod(sizes) > records.RECORD_BYTES:
            raise ValueError(f"it has the magic number {magic} and the sizes {sizes}")
        return np.frombuffer(records.read_up_to(stream, math.prod(sizes)), np.uint8).reshape(sizes)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise ValueError(f"{label} is not a complete MNIST file: {error}") from None


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    """An array of class numbers as rows of zeros with a single one."""
    return np.eye(num_classes)[labels_dense.ravel()]


def extract_images(f: BinaryIO) -> np.ndarray:
    """The images of an open, gzipped MNIST file, as a NumPy array."""
    return _read_idx(f, 3)[..., None]


def extract_labels(f: BinaryIO, one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    """The labels of an open, gzipped MNIST file, as a NumPy array."""
    return dense_to_one_hot(_read_idx(f, 1), num_classes) if one_hot else _read_idx(f, 1)


class DataSet:
    """Images and labels in memory, which `next_batch` hands out epoch after epoch."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if (dtype := as_dtype(dtype).base_dtype) not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"Invalid image dtype {dtype!r}, expected uint8 or float32")
        # Batches are shuffled with NumPy's global generator, which TensorFlow's seeds set.
        if (chosen := random.get_seed(seed)[seed is not None]) is not None:
            np.random.seed(chosen)
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"There are {len(images)} images, but {len(labels)} labels")
            images = images.reshape(len(images), math.prod(images.shape[1:])) if reshape else images
            images = images.astype(np.float32) * (1 / 255) if dtype is dtypes.float32 else images
        self._images, self._labels, self.one_hot = images, labels, one_hot
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0

    # Scripts replace the private attributes, to train on a subset for instance.
    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]

    def _take(self, count: int) -> tuple[Any, Any]:
        rows = slice(self._index_in_epoch, min(self._index_in_epoch + count, self._num_examples))
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        if fake_data:
            return [[1] * 784] * batch_size, [[1] + [0] * 9 if self.one_hot else 0] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed, self._index_in_epoch = self._epochs_completed + 1, 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])


def _local(folder: Any, name: str) -> BinaryIO:
    for candidate in (f"{name}.gz", name, name.replace("-idx", ".idx")):
        if os.path.isfile(path := os.path.join(local_path(folder), candidate)):
            return open(path, "rb")
    raise errors.NotFoundError.of(
        f"{os.path.join(folder, name)}.gz does not exist, and eddyflow does not download "
        "data. Put the four MNIST files in that folder."
    )


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """The training, validation and test sets of MNIST, from its four files in a folder."""
    del source_url  # Nothing is downloaded.
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        with _local(train_dir, f"{part}-images-idx3-ubyte") as images:
            with _local(train_dir, f"{part}-labels-idx1-ubyte") as labels:
                return extract_images(images), extract_labels(labels, one_hot)

    (images, labels), held = read("train"), validation_size
    if not 0 <= held <= len(images):
        raise ValueError(f"Validation size should be between 0 and {len(images)}. Received: {held}.")
    return Datasets(
        *(
            DataSet(*pair, dtype=dtype, reshape=reshape, seed=seed)
            for pair in ((images[held:], labels[held:]), (images[:held], labels[:held]), read("t10k"))
        )
    )


def load_mnist(train_dir: Any = "MNIST-data") -> Datasets:
    """`read_data_sets` with its default options."""
    return read_data_sets(train_dir)

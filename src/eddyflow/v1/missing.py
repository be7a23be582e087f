"""Stand-ins for the names of TensorFlow 1.15 that we lack: they import, and say so when used."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NoReturn

from eddyflow.v1.catalogue import is_private
from eddyflow.v1.names import TABLE

_EAGER = "Eager execution is not supported. Build a graph and run it with tf.Session"
_CLUSTER = "eddyflow runs in one process, on the CPU. For data-parallel training, use horovod.tensorflow."
# The first pattern that a name contains gives its advice.
_ADVICE = {
    r"eager|enable_v2_behavior": _EAGER + ".",
    r"(?i)tpu|distribute|cluster|nccl|collective|^train\.Server|SyncReplicas": _CLUSTER,
    r"^contrib\.learn": "Use tf.estimator.",
    r"_column": "Use a column of tf.feature_column, or tf.one_hot and tf.nn.embedding_lookup.",
    r"(?i)cudnn": "Use tf.nn.dynamic_rnn with a cell from tf.nn.rnn_cell, or tf.keras.layers.LSTM or GRU.",
    r"(?i)ragged": "Pad the ragged tensor with to_tensor(), or use tf.ragged.map_flat_values.",
    r"load_(op_|file_system_)?library": "Compiled ops cannot be loaded. Use tf.py_func with tf.custom_gradient.",
    r"profiler|tfprof|timeline": "Use `eddyflow run --profile`.",
    r"^python\.debug": "Use tf.print, tf.check_numerics or `eddyflow run --check-numerics`.",
    r"^lite|^contrib\.lite": "Export a SavedModel and convert that with TensorFlow.",
}


def advice(path: str) -> str:
    """What to use in place of `tf.<path>`."""
    import difflib

    for pattern, text in _ADVICE.items():
        if re.search(pattern, path):
            return text
    parent, _, name = path.rpartition(".")
    homes = sorted((home for home in TABLE if not is_private(home)), key=lambda home: (home == parent, -len(home)))
    ours = {each: f"{home}.{each}".lstrip(".") for home in homes for each in TABLE[home]}
    nearest = difflib.get_close_matches(name, ours, n=1, cutoff=0.75)
    fallback = "tf.py_func can run a NumPy version."
    return f"The nearest name that it has is tf.{ours[nearest[0]]}." if nearest else fallback


class Missing(type):
    """The type of stand-ins. They are classes, so that a program can also subclass them or test for them."""

    tensorflow_path: str

    def explain(cls) -> str:
        return f"tf.{cls.tensorflow_path} is not implemented in eddyflow. {advice(cls.tensorflow_path)}"

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(cls.explain())

    # A missing constant must not pass for a number or a sequence.
    __int__ = __float__ = __index__ = __iter__ = __getitem__ = __add__ = __radd__ = __mul__ = __rmul__ = __call__

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or "tensorflow_path" not in vars(cls):
            raise AttributeError(name)
        return stand_in(f"{cls.tensorflow_path}.{name}")

    def __repr__(cls) -> str:
        return f"<tf.{cls.tensorflow_path}: not implemented in eddyflow>"


@cache
def stand_in(path: str) -> Missing:
    return Missing(path.rpartition(".")[2], (), {"tensorflow_path": path})

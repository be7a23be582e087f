"""Stand-ins for the names of TensorFlow 1.15 that we lack: they import, and say so when used."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NoReturn

from eddyflow.v1.catalogue import is_private
from eddyflow.v1.names import TABLE

_EAGER = "Eager execution is not supported. Build a graph and run it with tf.Session"
_CLUSTER = "eddyflow has no clusters and no TPUs. For data-parallel training, use horovod.tensorflow."
# The first pattern that a name contains gives its advice.
_ADVICE = {
    r"enable_eager_execution|enable_v2_behavior|^contrib\.eager\b|eager_mode": _EAGER + ".",
    r"(\b|_)(tpu|distribute|cluster_resolver|nccl|collective)(\b|_)|TPU|ClusterResolver": _CLUSTER,
    r"^train\.Server$|SyncReplicas": _CLUSTER,
    r"^contrib\.learn\.\w*(Estimator|Classifier|Regressor|Experiment)$": "Use tf.estimator.",
    r"^contrib\.layers\.\w+_columns?$": "Use tf.feature_column.",
    r"(?i)cudnn\w*(lstm|gru|rnn)": "Use tf.nn.dynamic_rnn with a cell, or tf.keras.layers.LSTM or GRU.",
    r"^ragged\.": "Pad the ragged tensor with to_tensor(), or use tf.ragged.map_flat_values.",
    r"\bload_op_library$": "Compiled ops cannot be loaded. Use tf.py_func with tf.custom_gradient.",
    r"\b(profiler|tfprof|timeline)\b": "Use `eddyflow run --profile`.",
    r"^python\.debug\b": "Use tf.print, tf.check_numerics or `eddyflow run --check-numerics`.",
    r"^(contrib\.)?lite\.\w*(Converter|convert)": "Export a SavedModel and convert that with TensorFlow.",
    # The functions of these namespaces compute tensors from tensors, as a py_func can.
    r"^(math|linalg|signal|spectral|image|strings|bitwise)\.[a-z]\w*$": "tf.py_func can run a NumPy version.",
}
# What TensorFlow 1.0 renamed.
_RENAMED = dict(
    entry.split("=")
    for entry in """mul=multiply sub=subtract neg=negative pack=stack unpack=unstack select=where inv=reciprocal
    complex_abs=abs concat_v2=concat batch_matmul=matmul scalar_summary=summary.scalar image_summary=summary.image
    histogram_summary=summary.histogram audio_summary=summary.audio merge_summary=summary.merge
    merge_all_summaries=summary.merge_all train.SummaryWriter=summary.FileWriter""".split()
)


def advice(path: str) -> str:
    """What to use in place of `tf.<path>`, which TensorFlow has. Empty unless we know: a like name is no guide."""
    for pattern, text in _ADVICE.items():
        if re.search(pattern, path):
            return text
    parent, _, name = path.rpartition(".")
    earlier = re.sub(r"_v\d$|V\d$", "", name)
    if earlier != name and earlier in TABLE.get(parent, ()) and not is_private(parent):
        return f"It has another version, {_spelt(parent, earlier)}, whose arguments may differ."
    return ""


def correction(path: str) -> str:
    """What `tf.<path>`, which TensorFlow 1.15 lacks too, is likely to mean. Empty unless we know."""
    if path in _RENAMED:
        return f"TensorFlow 1.0 renamed it to tf.{_RENAMED[path]}."
    parent, _, name = path.rpartition(".")
    meant = [each for each in TABLE.get(parent, ()) if _is_slip(name.lower(), each.lower())]
    return f"Did you mean {_spelt(parent, meant[0])}?" if len(meant) == 1 else ""


def _is_slip(typed: str, name: str) -> bool:
    """Whether two names differ only by underscores, doubled letters or one swap of neighbouring letters."""
    swaps = {typed[:at] + typed[at + 1] + typed[at] + typed[at + 2 :] for at in range(len(typed) - 1)}
    typed_once, name_once = (re.sub(r"([a-z])\1+", r"\1", each.replace("_", "")) for each in (typed, name))
    return typed_once == name_once or name in swaps


def _spelt(parent: str, name: str) -> str:
    return f"tf.{parent}.{name}" if parent else f"tf.{name}"


class Missing(type):
    """The type of stand-ins. They are classes, so that a program can also subclass them or test for them."""

    tensorflow_path: str

    def explain(cls) -> str:
        return f"tf.{cls.tensorflow_path} is not implemented in eddyflow. {advice(cls.tensorflow_path)}".rstrip()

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

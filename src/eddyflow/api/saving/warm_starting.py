"""`tf.train.warm_start`: starting a model from another's checkpoint, even one with another vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.io.gfile import GFile
from eddyflow.api.saving import saveables
from eddyflow.api.saving.checkpoint_utils import load_checkpoint, start_from
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variables import Variable
from eddyflow.graph import GraphKeys, Tensor, errors, get_default_graph
from eddyflow.ops import convert, raw


class VocabInfo(NamedTuple):
    """Which words a matrix's rows (or columns, for `axis=1`) stood for in the checkpoint, and which they do now.

    The rows of new words and of the `num_oov_buckets` after them come from `backup_initializer`, or are zero.
    """

    new_vocab: str
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: str
    old_vocab_size: int = -1
    backup_initializer: Callable[..., Tensor] | None = None
    axis: int = 0


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """As `init_from_checkpoint`, for the trainable variables that match a pattern, or for those in a list.

    With `vars_to_warm_start=None`, only the variables in `var_name_to_vocab_info` are started.
    """
    vocabularies, renamed = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    named = saveables.op_list_to_dict(_chosen(vars_to_warm_start))
    for argument, names in (("var_name_to_vocab_info", vocabularies), ("var_name_to_prev_var_name", renamed)):
        if unused := names.keys() - named.keys():
            raise ValueError(f"{argument} names variables that are not warm-started: {sorted(unused)}")
    reader = load_checkpoint(ckpt_to_initialize_from)
    if vars_to_warm_start:
        start_from(reader, [(renamed.get(name, name), named[name]) for name in named if name not in vocabularies])
    for name, info in vocabularies.items():
        parts = named[name] if isinstance(named[name], list) else [named[name]]
        _start_by_vocabulary(parts, reader.get_tensor(renamed.get(name, name)), info)


def _chosen(wanted: Any) -> list[Variable]:
    graph = get_default_graph()
    if wanted is None or isinstance(wanted, str):
        return graph.get_collection(GraphKeys.TRAINABLE_VARIABLES, wanted)
    return [
        variable
        for item in wanted
        for variable in (graph.get_collection(GraphKeys.GLOBAL_VARIABLES, item) if isinstance(item, str) else [item])
    ]


def _words(path: str, count: int) -> list[bytes]:
    with GFile(path, "rb") as file:
        words = [line.rstrip(b"\r\n") for line in islice(file, count if count >= 0 else None)]
    if len(words) < count:
        raise errors.InvalidArgumentError.of(f"The vocabulary {path} has {len(words)} words, not {count}")
    return words


def _start_by_vocabulary(parts: list[Variable], old: np.ndarray, info: VocabInfo) -> None:
    place = parts[0]._save_slice_info
    shape = list(place.full_shape if place else parts[0].dims)
    old_words, new_words = _words(info.old_vocab, info.old_vocab_size), _words(info.new_vocab, info.new_vocab_size)
    if info.axis not in (0, 1) or len(shape) != 2 or old.ndim != 2:
        raise ValueError(f"A vocabulary belongs to axis 0 or 1 of a matrix, not to axis {info.axis} of {parts[0]}")
    old = old.T if info.axis else old
    wanted = [len(new_words) + info.num_oov_buckets, old.shape[1]]
    if (shape[::-1] if info.axis else shape) != wanted or len(old_words) > len(old):
        raise ValueError(
            f"The vocabularies, of {len(old_words)} old words and {len(new_words)} new ones with "
            f"{info.num_oov_buckets} buckets, do not fit the checkpoint's matrix and {parts[0].op.name} of {shape}"
        )
    old_rows = {word: row for row, word in enumerate(old_words)}
    kept, is_kept = np.zeros(wanted, old.dtype), np.zeros(wanted, bool)
    for row, word in enumerate(new_words):
        if word in old_rows:
            kept[row], is_kept[row] = old[old_rows[word]], True
    if info.axis:
        kept, is_kept = kept.T, is_kept.T
    with parts[0].graph.as_default(), parts[0].graph.init_scope():
        backup = convert((info.backup_initializer or Zeros())(shape), parts[0].dtype.base_dtype)
        whole = raw.SelectV2(is_kept, kept, backup)
        for part in parts:
            value = raw.Slice(whole, part._save_slice_info.var_offset, part.dims) if place else whole
            part._initial_value, part._initializer_op = value, raw.Assign(part, value).op

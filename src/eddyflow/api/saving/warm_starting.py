"""`tf.train.warm_start`: starting a model from another's checkpoint, even one with another vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.io.gfile import GFile
from eddyflow.api.saving import saveables
from eddyflow.api.saving.checkpoint_utils import load_checkpoint, start_from
from eddyflow.api.saving.objects import OBJECT_GRAPH_KEY
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.partitioned import parts_of
from eddyflow.api.state.variables import Variable
from eddyflow.formats import protos
from eddyflow.formats.checkpoints.reader import Reader, reading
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
    keys = _keys_by_name(reader)
    sources = {name: keys.get(old := renamed.get(name, name), old) for name in named}
    if vars_to_warm_start:
        start_from(reader, [(sources[name], named[name]) for name in named if name not in vocabularies])
    for name, info in vocabularies.items():
        _start_by_vocabulary(_parts(named[name]), reader.get_tensor(sources[name]), info)


def _keys_by_name(reader: Reader) -> dict[str, str]:
    """The key of each variable's name in a checkpoint of objects. Nothing, for a checkpoint by names."""
    if not reader.has_tensor(OBJECT_GRAPH_KEY):
        return {}
    with reading(reader.prefix):
        nodes = protos.TrackableObjectGraph.FromString(reader.get_tensor(OBJECT_GRAPH_KEY)).nodes
    return {each.full_name: each.checkpoint_key for node in nodes for each in node.attributes}


def _parts(variable: Any) -> list[Variable]:
    parts = variable if isinstance(variable, list) else parts_of(variable)
    if not all(isinstance(part, Variable) for part in parts):
        raise TypeError(f"Expected a variable, whole or partitioned, or a list of its parts, and got {variable!r}")
    return parts


def stored_name(var: list[Any]) -> str:
    """The name in checkpoints of the variable that has these parts."""
    names = list(saveables.op_list_to_dict(var))
    if len(names) != 1:
        raise TypeError(f"These are not the parts of one variable: {var}")
    return names[0]


def name_and_variable(var: Any, prev_tensor_name: str | None = None) -> tuple[str, Any]:
    """An entry for the `assignment_map` of `init_from_checkpoint`."""
    parts = _parts(var)
    return prev_tensor_name or stored_name(parts), var if isinstance(var, Variable) else parts


def warm_start_with_vocabulary(
    var: Any,
    current_vocab_path: str,
    current_vocab_size: int,
    prev_ckpt: Any,
    prev_vocab_path: str,
    previous_vocab_size: int = -1,
    current_oov_buckets: int = 0,
    prev_tensor_name: str | None = None,
    initializer: Callable[..., Tensor] | None = None,
    axis: int = 0,
) -> None:
    """`warm_start` for one variable, with the fields of its `VocabInfo` as arguments."""
    if not (current_vocab_path and current_vocab_size and prev_ckpt and prev_vocab_path):
        raise ValueError("current_vocab_path, current_vocab_size, prev_ckpt and prev_vocab_path are all needed.")
    new = current_vocab_path, current_vocab_size, current_oov_buckets
    info, name = VocabInfo(*new, prev_vocab_path, previous_vocab_size, initializer, axis), stored_name(_parts(var))
    warm_start(prev_ckpt, _parts(var), {name: info}, {name: prev_tensor_name or name})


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

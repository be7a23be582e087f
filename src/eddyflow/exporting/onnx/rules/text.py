"""Lookup tables, with the entries that they hold when the model is exported, and numbers as text."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, cast, constant, emit
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.rules.registry import known, plain_rule, rule
from eddyflow.graph import Operation
from eddyflow.ops.text.lookup import Table


def _table(handle: Array) -> Table:
    table = known(handle, "its table").item()
    if not table.is_ready:
        raise Unexportable("its table is not initialised")
    return table


def positions_in(known_keys: list[bytes] | list[int], keys: Array) -> Array:
    """Where each key is in a list, or the list's length if it is not."""
    if not known_keys:
        return xp.zeros(keys.shape, I64)
    is_text = keys.dtype.kind == "O"
    attrs = {"keys_strings" if is_text else "keys_int64s": known_keys, "values_int64s": list(range(len(known_keys)))}
    sought = keys if is_text else cast(keys, I64)
    return emit("LabelEncoder", [sought], I64, keys.dims, default_int64=len(known_keys), domain="ai.onnx.ml", **attrs)


@plain_rule("LookupTableFind LookupTableFindV2")
def _find(handle: Array, keys: Array, default: Array) -> Array:
    table = _table(handle)
    known_keys, values = table.exported()
    return xp.take(xp.concatenate([constant(values), default[None]]), positions_in(known_keys, keys), 0)


@plain_rule("LookupTableSize LookupTableSizeV2")
def _size(handle: Array) -> int:
    return len(_table(handle).entries)


@rule("AsString")
def _as_text(op: Operation, x: Array) -> Array:
    if x.dtype.kind not in "iu" or op.attrs["width"] > 0:
        raise Unexportable("ONNX writes only integers as TensorFlow does, and without padding")
    return emit("Cast", [x], np.dtype(object), x.dims, to=TensorProto.STRING)

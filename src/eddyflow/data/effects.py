"""How much a program could tell of *when* an element is computed, which decides whether it may be computed early."""

from __future__ import annotations

import enum

from eddyflow.graph import Operation
from eddyflow.graph.clone import inner_ops
from eddyflow.graph.element_function import ElementFunction, functions_of
from eddyflow.io_ops.files import MatchingFiles, ReadFile
from eddyflow.ops.core.callbacks import PyFunc
from eddyflow.ops.text.lookup import LookupTableFind, LookupTableSize, TableHandle


class Effects(enum.IntEnum):
    NONE = 0  # Elements may be computed ahead, in any thread.
    SEEDED_DRAWS = 1  # An element that is computed and never used would change later draws.
    CALLS = 2  # User code, prints or writes to files: in order, and ahead only under `prefetch`.
    SESSION_STATE = 3  # Variables, queues and the like, which other runs change: only when asked for.


def is_stateless_call(op: Operation) -> bool:
    return op.type == "PyFuncStateless"


def is_seeded(op: Operation) -> bool:
    return bool(op.attrs.get("seed", 1) or op.attrs.get("seed2"))


def only_looks(op: Operation) -> bool:
    """Whether an op changes nothing, and gives the same whenever it runs."""
    definition = op.definition
    if isinstance(definition, (LookupTableFind, LookupTableSize)):
        table = op.inputs[0].op
        return isinstance(table.definition, TableHandle) and not table.type.startswith("Mutable")
    if isinstance(definition, (ReadFile, MatchingFiles, TableHandle)):
        return True
    return not definition.effect or definition.repeatable or is_stateless_call(op)


def effects_of_op(op: Operation) -> Effects:
    if op.definition.spec.refs or any(tensor.is_live for tensor in op.inputs):
        return Effects.SESSION_STATE
    if op.definition.has_state:
        return Effects.SEEDED_DRAWS if is_seeded(op) else Effects.NONE
    if (own := getattr(op.definition, "element_effects", None)) is not None:  # An op that makes or drains a dataset.
        return max([own, *map(effects_of_function, functions_of(op).values())])
    if only_looks(op):
        return Effects.NONE
    uses_resource = any(tensor.dtype.kind == "O" for tensor in (*op.inputs, *op.outputs))
    return Effects.SESSION_STATE if uses_resource and not isinstance(op.definition, PyFunc) else Effects.CALLS


def effects_of_function(function: ElementFunction) -> Effects:
    """Those of a call, and of reading any dataset that the call makes."""
    if "effects_level" not in vars(function):
        found = [effects_of_op(each) for op in function.ops for each in (op, *inner_ops(op))]
        if any(tensor.is_live for tensor in function.captures):
            found.append(Effects.SESSION_STATE)
        vars(function)["effects_level"] = max(found, default=Effects.NONE)
    return vars(function)["effects_level"]

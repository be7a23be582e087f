"""Changing the inputs of ops that exist."""

from __future__ import annotations

from eddyflow.contrib.graph_editor.selection import Elements, make_list_of_op, make_list_of_t
from eddyflow.graph import Operation, Tensor, rewiring, shapes
from eddyflow.graph.clone import inner_ops


def add_control_inputs(op: Operation, cops: Elements) -> None:
    """Make `op` wait for each of `cops`. A cycle is a ValueError."""
    _check_is_op(op)
    firsts = make_list_of_op(cops, allow_graph=False)
    for first in firsts:
        if first in op.control_inputs:
            raise ValueError(f"'{first.name}' is already a control input of '{op.name}'.")
    op._add_control_inputs(firsts)


def remove_control_inputs(op: Operation, cops: Elements) -> None:
    """Stop `op` from waiting for each of `cops`."""
    _check_is_op(op)
    firsts = make_list_of_op(cops, allow_graph=False)
    for first in firsts:
        if first not in op.control_inputs:
            raise ValueError(f"'{first.name}' is not a control input of '{op.name}'.")
    op.control_inputs = [first for first in op.control_inputs if first not in firsts]
    op.graph.edits += 1


def _check_is_op(op: Operation) -> None:
    if not isinstance(op, Operation):
        raise TypeError(f"Expected an Operation, but got {op!r}")


def reroute_ts(
    ts0: Elements, ts1: Elements, can_modify: Elements | None = None, cannot_modify: Elements | None = None
) -> int:
    """Give the ops that take a tensor of `ts1` its partner in `ts0` instead. Returns how many inputs changed."""
    return _exchange([(old, new) for new, old in _pairs(ts0, ts1)], can_modify, cannot_modify)


def swap_ts(
    ts0: Elements, ts1: Elements, can_modify: Elements | None = None, cannot_modify: Elements | None = None
) -> int:
    """Give the ops that take a tensor of either list its partner in the other. Returns how many inputs changed."""
    pairs = _pairs(ts0, ts1)
    return _exchange(pairs + [(b, a) for a, b in pairs], can_modify, cannot_modify)


def _pairs(ts0: Elements, ts1: Elements) -> list[tuple[Tensor, Tensor]]:
    first, second = make_list_of_t(ts0), make_list_of_t(ts1)
    if len(first) != len(second):
        raise ValueError(f"The lists of tensors have different lengths: {len(first)} and {len(second)}.")
    for a, b in zip(first, second):
        if a.dtype.base_dtype is not b.dtype.base_dtype or not shapes.compatible(a.dims, b.dims):
            raise ValueError(f"{a} and {b} cannot stand for each other.")
    return [(a, b) for a, b in zip(first, second) if a is not b]


def _exchange(pairs: list[tuple[Tensor, Tensor]], can_modify: Elements | None, cannot_modify: Elements | None) -> int:
    def with_inner_ops(ops: Elements) -> set[Operation]:
        return {each for op in make_list_of_op(ops) for each in (op, *inner_ops(op))}

    allowed = None if can_modify is None else with_inner_ops(can_modify)
    refused = set() if cannot_modify is None else with_inner_ops(cannot_modify)
    return rewiring.exchange(dict(pairs), lambda op: op not in refused and (allowed is None or op in allowed))

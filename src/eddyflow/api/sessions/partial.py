"""`Session.partial_run`: one run in several parts, each of which hands on what the later ones need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.api.sessions.call import converter, feedable, fetchable, parts_of, taken_apart
from eddyflow.graph import Composite, Operation, Role, Tensor, Value, errors
from eddyflow.plan.prune import Needs, done_mark
from eddyflow.runtime.engine import Engine


class PartialRun:
    def __init__(self, engine: Engine, fetches: Sequence[Any], keys: Sequence[Any]) -> None:
        self._engine = engine
        self._unfetched = {fetchable(engine.graph, part) for fetch in fetches for part in parts_of(fetch)}
        self._unfed = {feedable(engine.graph, part) for key in keys for part in parts_of(key)}
        self._known: dict[Tensor, Value] = {}

    def run(self, fetches: Sequence[Any], feeds: dict[Any, Any], timeout_ms: float) -> list[Value]:
        flat: dict[Any, Any] = {}
        for key, value in feeds.items():
            flat.update(zip(key._components(), key._fed(value)) if isinstance(key, Composite) else [(key, value)])
        fetched = [taken_apart(fetch) for fetch in fetches]
        results = iter(self._run([part for parts, _ in fetched for part in parts], flat, timeout_ms))
        return [join([next(results) for _ in parts]) for parts, join in fetched]

    def _run(self, fetches: Sequence[Any], feeds: dict[Any, Any], timeout_ms: float) -> list[Value]:
        graph = self._engine.graph
        wanted = [fetchable(graph, fetch) for fetch in fetches]
        fed = {feedable(graph, key): value for key, value in feeds.items()}
        for item in (*(set(wanted) - self._unfetched), *(fed.keys() - self._unfed)):
            raise errors.InvalidArgumentError.of(
                f"'{item.name}' was not given to partial_run_setup, or has been fed or fetched already."
            )
        known = {**self._known, **{tensor: _copied(converter(tensor)(value)) for tensor, value in fed.items()}}
        unfed, unfetched = self._unfed - fed.keys(), self._unfetched.difference(wanted)
        now, later = Needs(wanted, known), Needs(unfetched, known)
        for tensor in unfed.intersection(_used(now, wanted)):
            raise errors.InvalidArgumentError.of(f"These fetches need '{tensor.name}', which has not been fed yet.")
        ran = [op for op in now.nodes if isinstance(op, Operation) and op.block is graph.root]
        kept = sorted(
            (tensor for tensor in _used(later, unfetched) if tensor not in known and _is_made_by(tensor, now)),
            key=lambda tensor: tensor.name,
        )
        results = self._engine.runner([*wanted, *kept], list(known)).run(list(known.values()), timeout_ms)
        known.update((tensor, converter(tensor)(value)) for tensor, value in zip(kept, results[len(wanted) :]))
        known.update((done_mark(op), np.array(True)) for op in ran if op in later.nodes)
        self._known, self._unfed, self._unfetched = known, unfed, unfetched
        return results[: len(wanted)]


def _copied(value: Value) -> Value:
    return value.copy() if hasattr(value, "copy") else value


def _used(needs: Needs, fetches: Any) -> set[Tensor]:
    used = {fetch for fetch in fetches if isinstance(fetch, Tensor)}
    for op in {node.op for node in needs.nodes.values()}:
        used.update(op.inputs, *(block.results for block in getattr(op.construct, "blocks", ())))
    return used


def _is_made_by(tensor: Tensor, needs: Needs) -> bool:
    op = tensor.op
    maker = (
        op.attrs["construct"].op
        if op.definition.role is Role.TAPE
        else op.attrs["reader"]
        if op.definition.role is Role.VALUE_READ
        else op
    )
    return op.block.parent is None and maker in needs.nodes and not tensor.is_live

"""`tf.data.Options`: hints on threads and rewrites. They are kept, and change nothing, since eddyflow picks its own."""

from __future__ import annotations

import copy
from typing import Any, Self


class _Hints:
    """A set of attributes that are None until they are given."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._given() == other._given()

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def merge(self, options: Self) -> Self:
        """The hints of both. Where they disagree, those of `options` hold."""
        merged = copy.copy(self)
        for name, value in options._given().items():
            own = getattr(self, name)
            setattr(merged, name, own.merge(value) if isinstance(own, _Hints) else value)
        return merged


class MapVectorizationOptions(_Hints):
    """Hints on running a map over a whole batch."""


class OptimizationOptions(_Hints):
    """Hints on rewriting a pipeline."""

    def __init__(self) -> None:
        self.map_vectorization = MapVectorizationOptions()


class ThreadingOptions(_Hints):
    """Hints on a pipeline's threads."""


class DistributeOptions(_Hints):
    """Hints on sharing a pipeline between replicas."""


class StatsOptions(_Hints):
    """Hints on gathering statistics."""


class Options(_Hints):
    """Hints for a pipeline. They change nothing: elements always come in their defined order."""

    def __init__(self) -> None:
        self.experimental_optimization, self.experimental_threading = OptimizationOptions(), ThreadingOptions()
        self.experimental_distribute, self.experimental_stats = DistributeOptions(), StatsOptions()

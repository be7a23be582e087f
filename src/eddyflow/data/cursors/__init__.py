"""Cursors: a position in each kind of node. All their state is in plain attributes, so a checkpoint can hold it."""

from eddyflow.data.cursors import caching, grouping, mapping, merging, nesting, prefetching, selecting, sources
from eddyflow.data.cursors.base import Caller, Cursor, Scope, open_cursor

__all__ = [
    "Caller",
    "Cursor",
    "Scope",
    "caching",
    "grouping",
    "mapping",
    "merging",
    "nesting",
    "open_cursor",
    "prefetching",
    "selecting",
    "sources",
]

"""Starting tests, their folders, and the decorators of TensorFlow's own `test_util`."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import unittest
from functools import cache
from typing import Any

from absl.testing import absltest


def main(argv: Any = None) -> None:
    """Run the tests of the main module."""
    absltest.main(**({} if argv is None else {"argv": argv}))


@cache
def get_temp_dir() -> str:
    """A folder that is deleted when the process ends."""
    folder = tempfile.mkdtemp(prefix="tf_test_", dir=os.environ.get("TEST_TMPDIR"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def assert_equal_graph_def(
    actual: Any, expected: Any, checkpoint_v2: bool = False, hash_table_shared_name: bool = False
) -> None:
    """Compare two GraphDefs, apart from their versions and the order of their nodes."""
    del checkpoint_v2, hash_table_shared_name  # They strip random names, and our graphs have none.
    got, want = ({node.name: node for node in graph_def.node} for graph_def in (actual, expected))
    for name in sorted(got.keys() | want.keys()):
        if got.get(name) != want.get(name):
            raise AssertionError(f"The node '{name}' differs. Got:\n{got.get(name)}\nExpected:\n{want.get(name)}")


def in_graph_mode(test: Any = None, *args: Any, **kwargs: Any) -> Any:
    """A decorator, with or without arguments, that picks modes to test in. There is only graph mode."""
    del args, kwargs  # They choose among modes and devices.
    return test if callable(test) else lambda test: test


def skipped(test: Any = None, *args: Any, **kwargs: Any) -> Any:
    """A decorator, with or without arguments, for tests of TensorFlow 2 or of a GPU."""
    del args, kwargs  # They choose among modes and devices.
    skip = unittest.skip("eddyflow runs TensorFlow 1 graphs on the CPU")
    return skip(test) if callable(test) else skip


def set_producer_version(graph: Any, producer_version: int) -> None:
    """Have a graph take old op types. Every graph here does, so this changes nothing."""
    del graph, producer_version


def get_node_def_from_graph(node_name: str, graph_def: Any) -> Any:
    """The node of that name, or None."""
    return next((node for node in graph_def.node if node.name == node_name), None)


def assert_ops_in_graph(expected_ops: dict[str, str], graph: Any) -> dict[str, Any]:
    """The nodes with the names in `expected_ops`, each of which must have the op type given there."""
    nodes = {node.name: node for node in graph.as_graph_def().node if node.name in expected_ops}
    if (found := {name: node.op for name, node in nodes.items()}) != expected_ops:
        raise ValueError(f"Expected the ops {expected_ops}, but found {found}")
    return nodes

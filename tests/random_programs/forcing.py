from contextlib import contextmanager
from unittest import mock

from eddyflow.compiler.backends.cpu.codegen import control
from eddyflow.compiler.backends.cpu.fusion import producer
from eddyflow.compiler.backends.cpu.layout import choice as layout_choice
from eddyflow.compiler.backends.cpu.partition import rewrite as partitioning
from eddyflow.compiler.backends.cpu.partition.choice import possible_partitions
from eddyflow.compiler.ir.nodes import Construct
from eddyflow.compiler.passes.batching import cost as batching_cost


@contextmanager
def cutting_every_loop(random):
    """Loops are partitioned in any way that is allowed, though they are too small to gain by it.

    Half the time they also become functions of their own, as in a large plan.
    """

    def any_partition(loop, cores):
        found = list(possible_partitions(loop, cores))
        return found[random.integers(len(found))] if found else None

    with mock.patch.object(partitioning, "best_partition", any_partition):
        with mock.patch.object(control, "_MAX_OPTIMIZED_NODES", random.choice([0, control._MAX_OPTIMIZED_NODES])):
            yield


@contextmanager
def any_layout(random, chance=1.0):
    """Loops get layouts whose last axes follow from one another, or any at all."""

    def chosen(loop, target):
        if random.random() >= chance:
            return None
        values = []
        for node in [loop, *loop.inner_nodes()]:
            values += [*node.args, *node.outs]
            values += [passed.value for passed in node.passed] if isinstance(node, Construct) else []
        arbitrary = {value: int(random.integers(value.rank)) for value in values if value.shape}
        choices = [arbitrary, *layout_choice.possible_layouts(loop)[:2]]
        last_axes = choices[random.integers(len(choices))]
        return {value: axis for value, axis in last_axes.items() if value.shape[axis] != 1}

    with mock.patch.multiple(layout_choice, best_layout=chosen, _MIN_LONG=2):
        yield


@contextmanager
def batching_every_loop(random):
    """All that can be computed ahead of a loop is, in chunks of any size."""

    def any_batch(ahead):
        results = [out for node in ahead.nodes for out in node.outs if out.dtype.kind == "f"]
        size = min(int(random.choice([1, 2, 3, 16, 64])), ahead.loop.known_trips or 64)
        return batching_cost.Batch(ahead.nodes, results, size) if results and random.random() < 0.6 else None

    with mock.patch.multiple(batching_cost, best_batch=any_batch, may_pay=lambda program: True):
        yield


def recomputing_small_maps(random):
    """In half of the programs, as if every tensor were too large for the cache."""
    least = 0 if random.random() < 0.5 else producer._MIN_RECOMPUTED_ELEMENTS
    return mock.patch.object(producer, "_MIN_RECOMPUTED_ELEMENTS", least)

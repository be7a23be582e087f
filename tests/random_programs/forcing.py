from contextlib import contextmanager
from unittest import mock

from eddyflow.compiler.backends.cpu.codegen import control
from eddyflow.compiler.backends.cpu.layout import choice as layout_choice
from eddyflow.compiler.backends.cpu.partition import rewrite as partitioning
from eddyflow.compiler.backends.cpu.partition.choice import possible_partitions
from eddyflow.compiler.ir.nodes import Construct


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

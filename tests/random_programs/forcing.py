from contextlib import contextmanager
from unittest import mock

from eddyflow.compiler.backends.cpu.codegen import control
from eddyflow.compiler.backends.cpu.layout import choice as orders
from eddyflow.compiler.backends.cpu.layout.rewrite import Turn
from eddyflow.compiler.backends.cpu.partition import rewrite as splitting
from eddyflow.compiler.backends.cpu.partition.analysis import inner_nodes, passed
from eddyflow.compiler.backends.cpu.partition.choice import possible_cuts


@contextmanager
def cutting_every_loop(random):
    """Loops are split in any way that is allowed, though they are too small to gain by it.

    Half the time they also become functions of their own, as in a large plan.
    """

    def any_cut(loop, cores):
        cuts = list(possible_cuts(loop, cores))
        return cuts[random.integers(len(cuts))] if cuts else None

    with mock.patch.object(splitting, "best_cut", any_cut):
        with mock.patch.object(control, "_MAX_OPTIMIZED_NODES", random.choice([0, control._MAX_OPTIMIZED_NODES])):
            yield


@contextmanager
def turning_loops(random, chance=1.0):
    """Loops are turned along axes that follow from one another, or along any at all."""

    def any_turn(loop):
        if random.random() >= chance:
            return [loop]
        nodes = [loop, *inner_nodes(loop)]
        values = [value for node in nodes for value in (*node.args, *node.outs, *dict(passed(node)))]
        arbitrary = {value: int(random.integers(value.rank)) for value in values if value.shape}
        choices = [arbitrary, *orders.possible_turns(loop)[:2]]
        chosen = choices[random.integers(len(choices))]
        return Turn(loop, {value: axis for value, axis in chosen.items() if value.shape[axis] != 1}).nodes

    with mock.patch.multiple(orders, turned=any_turn, _MIN_LONG=2):
        yield

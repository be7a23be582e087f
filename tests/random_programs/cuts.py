from contextlib import contextmanager
from unittest import mock

from eddyflow.compiler.llvm import control
from eddyflow.compiler.passes import splitting
from eddyflow.compiler.passes.cuts import possible_cuts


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

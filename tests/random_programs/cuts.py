from unittest import mock

from eddyflow.compiler.passes import splitting


def cutting_every_loop(random):
    """Loops are split in any way that is allowed, though they are too small to gain by it."""

    def any_cut(loop, cores):
        cuts = list(splitting.possible_cuts(loop, cores))
        return cuts[random.integers(len(cuts))] if cuts else None

    return mock.patch.object(splitting, "_best_cut", any_cut)

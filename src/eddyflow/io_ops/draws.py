"""Random words one at a time, for shuffling."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from eddyflow.ops.sampling import philox

_BLOCKS = 1024


def random_words(seed: int, seed2: int) -> Iterator[int]:
    """The endless Philox stream of two seeds. Two zeros give a new stream every time."""
    state = philox.new_state(seed, seed2)
    return itertools.chain.from_iterable(
        philox.words(philox.advanced(state, start), 4 * _BLOCKS).tolist() for start in itertools.count(0, _BLOCKS)
    )

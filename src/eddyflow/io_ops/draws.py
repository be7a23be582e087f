"""A stream of random words, for shuffling."""

from __future__ import annotations

import numpy as np

from eddyflow.ops.sampling import philox

_WORDS_PER_BLOCK = 4
_WORDS_AT_A_TIME = 4096


class Words:
    """The endless Philox stream of two seeds. Two zeros give a new stream every time."""

    def __init__(self, seed: int, seed2: int) -> None:
        self.state = philox.new_state(seed, seed2)
        self.spare = np.zeros(0, np.int64)

    def take(self, count: int) -> np.ndarray:
        if count > len(self.spare):
            blocks = -(-max(count, _WORDS_AT_A_TIME) // _WORDS_PER_BLOCK)
            fresh = philox.words(self.state, blocks * _WORDS_PER_BLOCK)
            self.state, self.spare = philox.advanced(self.state, blocks), np.concatenate([self.spare, fresh])
        taken, self.spare = self.spare[:count], self.spare[count:]
        return taken

    def __next__(self) -> int:
        return self.take(1).item()

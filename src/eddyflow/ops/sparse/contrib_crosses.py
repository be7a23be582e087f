"""The crosses of `tf.contrib.layers`. The first has a hash of its own, on which stored weights depend."""

from __future__ import annotations

from eddyflow.graph import Operation, Value, register
from eddyflow.ops.sparse.crosses import SparseCross
from eddyflow.ops.text.hashing import fingerprint

DEFAULT_HASH_KEY = 0xDECAFCAFFE
_WORD, _STEP = 2**64, 0x9E3779B97F4A7800


@register
class SparseFeatureCrossV2(SparseCross):
    """SparseCross under its earlier name."""


@register
class SparseFeatureCross(SparseCross):
    attrs = SparseCross.attrs.replace("hash_key: int; ", "")

    def _crossed(self, op: Operation, features: tuple[Value, ...]) -> Value:
        if not op.attrs["hashed_output"]:
            return super()._crossed(op, features)
        state = DEFAULT_HASH_KEY
        for feature in features:
            signed = state - _WORD if state >= _WORD // 2 else state  # The shift to the right copies the sign.
            number = fingerprint(feature) if isinstance(feature, bytes) else feature
            state ^= (number + _STEP + (signed << 10) + (signed >> 4)) % _WORD
        return state % (op.attrs["num_buckets"] or 2**63 - 1)

"""The attention layers. They are called on [query, value] or [query, value, key]."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.layers.stock import StockLayer


class Attention(StockLayer):
    """Scores each key by its dot product with the query (Luong et al., 2015)."""

    supports_masking = True

    def __init__(self, use_scale: bool = False, causal: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(locals())

    def build(self, input_shape: Any) -> None:
        del input_shape  # The scale is one number.
        self.scale = self.add_weight("scale", initializer="ones") if self.use_scale else None
        self.built = True

    def _calculate_scores(self, query: Any, key: Any) -> tf.Tensor:
        scores = tf.matmul(query, key, transpose_b=True)
        return scores if self.scale is None else scores * self.scale

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        if not isinstance(inputs, list) or len(inputs) not in (2, 3):
            raise ValueError(f"{self.name} must be called on a list: [query, value] or [query, value, key].")
        if mask is not None and (not isinstance(mask, list) or len(mask) < 2):
            raise ValueError(f"The mask of {self.name} must be a list: [query_mask, value_mask].")
        query_mask, value_mask = (mask or [None, None])[:2]
        scores = self._calculate_scores(inputs[0], inputs[-1])
        seen = tf.ones_like(scores)
        if value_mask is not None:
            seen *= tf.cast(value_mask, seen.dtype)[..., None, :]
        if self.causal:
            seen = tf.matrix_band_part(seen, -1, 0)
        result = tf.matmul(tf.nn.softmax(scores - 1e9 * (1 - seen)), inputs[1])
        return result if query_mask is None else result * tf.cast(query_mask, result.dtype)[..., None]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del inputs  # The output has the query's mask.
        return mask[0] if mask else None


class AdditiveAttention(Attention):
    """Scores each key by the tanh of its sum with the query (Bahdanau et al., 2015)."""

    def __init__(self, use_scale: bool = True, **kwargs: Any) -> None:
        super().__init__(use_scale, **kwargs)

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", tf.TensorShape(input_shape[1])[-1:]) if self.use_scale else None
        self.built = True

    def _calculate_scores(self, query: Any, key: Any) -> tf.Tensor:
        features = tf.tanh(query[..., None, :] + key[..., None, :, :])
        return tf.reduce_sum(features if self.scale is None else features * self.scale, -1)

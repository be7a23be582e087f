"""The attention layers of tf.keras, which Keras lacks. They are called on [query, value] or [query, value, key]."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.base import Layer


class Attention(Layer):
    """Scores each key by its dot product with the query (Luong et al., 2015)."""

    def __init__(self, use_scale: bool = False, causal: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_scale, self.causal, self.supports_masking = use_scale, causal, True

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", initializer="ones") if self.use_scale else None

    def _scores(self, query: Any, key: Any) -> Any:
        scores = tf.matmul(query, key, transpose_b=True)
        return scores if self.scale is None else scores * self.scale

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if not isinstance(inputs, list) or len(inputs) not in (2, 3):
            raise ValueError(f"{self.name} must be called on [query, value] or [query, value, key].")
        query_mask, value_mask = (mask or [None, None])[:2]
        scores = self._scores(inputs[0], inputs[-1])
        seen = tf.ones_like(scores)
        if value_mask is not None:
            seen *= tf.cast(value_mask, seen.dtype)[..., None, :]
        if self.causal:
            seen = tf.matrix_band_part(seen, -1, 0)
        result = tf.matmul(tf.nn.softmax(scores - 1e9 * (1 - seen)), inputs[1])
        return result if query_mask is None else result * tf.cast(query_mask, result.dtype)[..., None]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask[0] if mask else None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "use_scale": self.use_scale, "causal": self.causal}


class AdditiveAttention(Attention):
    """Scores each key by the tanh of its sum with the query (Bahdanau et al., 2015)."""

    def __init__(self, use_scale: bool = True, **kwargs: Any) -> None:
        super().__init__(use_scale, **kwargs)

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", input_shape[1][-1:]) if self.use_scale else None

    def _scores(self, query: Any, key: Any) -> Any:
        features = tf.tanh(query[..., None, :] + key[..., None, :, :])
        return tf.reduce_sum(features if self.scale is None else features * self.scale, -1)

"""Ragged tensors: `tf.RaggedTensor`, `tf.ragged`, and what other functions do with them."""

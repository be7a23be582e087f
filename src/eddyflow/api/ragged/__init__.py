"""Ragged tensors: `tf.RaggedTensor`, `tf.ragged`, and what other functions do with them."""

from eddyflow.api.ragged import broadcasting, dispatch, indexing
from eddyflow.api.ragged.tensor import operators

operators.elementwise = broadcasting.elementwise
operators.call = dispatch.call
operators.subscript = indexing.subscript

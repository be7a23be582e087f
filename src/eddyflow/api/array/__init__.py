"""Making and rearranging dense, sparse and string tensors."""

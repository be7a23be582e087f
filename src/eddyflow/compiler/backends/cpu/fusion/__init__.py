"""Fusion: choosing which tensors get memory, and what each kernel computes."""

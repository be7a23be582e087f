"""Graphs, gradients, nests and the descriptions of tensors."""

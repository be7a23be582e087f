"""Ops that only graphs written by TensorFlow hold."""

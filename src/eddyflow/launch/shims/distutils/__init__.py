"""Stands in for `distutils`, which Python 3.12 removed. TensorFlow 1 programs use it to compare versions."""

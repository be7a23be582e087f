"""Helpers of TensorFlow's private modules that programs import, and switches that change nothing here."""

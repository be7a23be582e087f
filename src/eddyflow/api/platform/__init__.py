"""Flags, logging and `tf.app`."""

"""`import horovod.tensorflow.keras as hvd`. `tf.keras` and `keras` are one library here."""

from eddyflow.horovod.keras import *  # noqa: F403

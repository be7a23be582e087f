"""`import horovod.tensorflow.keras as hvd`: `horovod.keras`, except that models load as tf.keras classes."""

from eddyflow.horovod.keras import *  # noqa: F403
from eddyflow.horovod.keras import _loader
from eddyflow.keras import models, optimizers

load_model = _loader(models, optimizers)

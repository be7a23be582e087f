"""`tf.keras.callbacks`."""

from typing import Any

from eddyflow.keras.borrowing import borrowed
from eddyflow.keras.callbacks.base import BaseLogger, Callback, CallbackList, History, LambdaCallback, ProgbarLogger
from eddyflow.keras.callbacks.logs import CSVLogger, TensorBoard
from eddyflow.keras.callbacks.steering import (
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
    TerminateOnNaN,
)


def __getattr__(name: str) -> Any:
    if name != "RemoteMonitor":
        raise AttributeError(f"module 'tensorflow.keras.callbacks' has no attribute '{name}'")
    return borrowed("callbacks", name)

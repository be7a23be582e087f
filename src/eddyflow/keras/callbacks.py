"""`tf.keras.callbacks`: Keras's, with tf.keras's names for arguments and for the hooks around a training batch."""

from __future__ import annotations

from typing import Any

import keras


def __getattr__(name: str) -> Any:
    return getattr(keras.callbacks, name)


class Callback(keras.callbacks.Callback):
    def __init_subclass__(cls) -> None:
        for name in vars(cls):
            if name.startswith(("on_test_", "on_predict_")):
                raise NotImplementedError(f"{cls.__name__}.{name} would not be called: only `fit` has callbacks.")

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if hasattr(self, "on_train_batch_begin"):
            self.on_train_batch_begin(batch, logs)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if hasattr(self, "on_train_batch_end"):
            self.on_train_batch_end(batch, logs)


class ModelCheckpoint(keras.callbacks.ModelCheckpoint):
    def __init__(self, *args: Any, save_freq: Any = "epoch", **kwargs: Any) -> None:
        if save_freq != "epoch":
            raise NotImplementedError(f"ModelCheckpoint saves only after epochs, not with save_freq={save_freq!r}.")
        super().__init__(*args, **kwargs)


class TensorBoard(keras.callbacks.TensorBoard):
    def __init__(self, *args: Any, profile_batch: int = 2, **kwargs: Any) -> None:
        """No profile is written: `eddyflow run --profile` gives one."""
        super().__init__(*args, **kwargs)

"""The callbacks that save the model, change its learning rate or stop its training."""

from __future__ import annotations

import glob
import inspect
import logging
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.keras.backend.sessions import get_value, set_value
from eddyflow.keras.callbacks.base import Callback, Logs

_logger = logging.getLogger("tensorflow")


class _Watching(Callback):
    """Follows one entry of the logs. With `mode='auto'`, more is better if its name contains 'acc'."""

    def _watch(self, monitor: str, mode: str) -> None:
        if mode not in ("auto", "min", "max"):
            _logger.warning(f"{type(self).__name__} has no mode '{mode}', so it uses 'auto'.")
        is_rising = mode == "max" or (mode != "min" and ("acc" in monitor or monitor.startswith("fmeasure")))
        self.monitor, self.monitor_op = monitor, np.greater if is_rising else np.less
        self.best: Any = self._worst

    @property
    def _worst(self) -> float:
        return -np.inf if self.monitor_op is np.greater else np.inf

    def _beats_best(self, value: Any, margin: float = 0.0) -> bool:
        return self.monitor_op(value - margin if self.monitor_op is np.greater else value + margin, self.best)

    def get_monitor_value(self, logs: Logs | None) -> Any:
        """The entry that is followed, or None with a warning."""
        value = (logs or {}).get(self.monitor)
        if value is None:
            _logger.warning(
                f"{type(self).__name__} monitors `{self.monitor}`, but the logs hold only these metrics: "
                f"{','.join(logs or ())}"
            )
        return value


class ModelCheckpoint(_Watching):
    """Saves the model or its weights after each epoch, or after every `save_freq` samples.

    `filepath` is formatted with `epoch` and the logs. A subclassed model has only its weights saved.
    """

    def __init__(
        self,
        filepath: Any,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str | int = "epoch",
        period: int = 1,
        load_weights_on_restart: bool = False,
    ) -> None:
        if save_freq != "epoch" and not isinstance(save_freq, int):
            raise ValueError(f"Unrecognized save_freq: {save_freq}")
        self._watch(monitor, mode)
        self.filepath, self.verbose, self.save_freq, self.period = os.fspath(filepath), verbose, save_freq, period
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.load_weights_on_restart = load_weights_on_restart
        self.epochs_since_last_save = self._samples_since_last_save = self._epoch = 0

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        if not getattr(model, "_is_graph_network", True) and not hasattr(model, "pop"):
            self.save_weights_only = True

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self.load_weights_on_restart and (latest := self._latest_file()) is not None:
            self.model.load_weights(latest)

    def _latest_file(self) -> str | None:
        pattern = re.sub(r"{.*?}", "*", glob.escape(self.filepath))
        found = [*glob.glob(pattern), *glob.glob(pattern + ".index")]
        return max(found, key=lambda path: (os.path.getmtime(path), path)).removesuffix(".index") if found else None

    @override
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    @override
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if isinstance(self.save_freq, int):
            self._samples_since_last_save += (logs or {}).get("size", 1)
            if self._samples_since_last_save >= self.save_freq:
                self._samples_since_last_save = 0
                self._save(self._epoch, logs or {})

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epochs_since_last_save += 1
        if self.save_freq == "epoch" and self.epochs_since_last_save >= self.period:
            self.epochs_since_last_save = 0
            self._save(epoch, logs or {})

    def _say(self, epoch: int, text: str) -> None:
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05d}: {text}")

    def _save(self, epoch: int, logs: Logs) -> None:
        path, reason = self.filepath.format(epoch=epoch + 1, **logs), ""
        if self.save_best_only:
            value = self.get_monitor_value(logs)
            if value is None:
                return
            if not self._beats_best(value):
                self._say(epoch, f"{self.monitor} did not improve from {self.best:.5f}")
                return
            reason, self.best = f"{self.monitor} improved from {self.best:.5f} to {value:.5f}, ", value
        self._say(epoch, f"{reason}saving model to {path}")
        (self.model.save_weights if self.save_weights_only else self.model.save)(path, overwrite=True)


class EarlyStopping(_Watching):
    """Stops training once `monitor` has not improved by `min_delta` for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        self._watch(monitor, mode)
        self.min_delta, self.patience, self.verbose = abs(min_delta), patience, verbose
        self.baseline, self.restore_best_weights = baseline, restore_best_weights
        self.wait = self.stopped_epoch = 0
        self.best_weights: Any = None

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait = self.stopped_epoch = 0
        self.best = self._worst if self.baseline is None else self.baseline

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        value = self.get_monitor_value(logs)
        if value is None:
            return
        if self._beats_best(value, abs(self.min_delta)):
            self.best, self.wait = value, 0
            self.best_weights = self.model.get_weights() if self.restore_best_weights else None
            return
        self.wait += 1
        if self.wait < self.patience:
            return
        self.stopped_epoch, self.model.stop_training = epoch, True
        if self.best_weights is not None:
            if self.verbose:
                print("Going back to the weights that the best epoch ended with.")
            self.model.set_weights(self.best_weights)

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.stopped_epoch and self.verbose:
            print(f"Epoch {self.stopped_epoch + 1:05d}: early stopping")


def _rate_variable(model: Any) -> Any:
    if not hasattr(model.optimizer, "lr"):
        raise ValueError('Optimizer must have a "lr" attribute.')
    return model.optimizer.lr


class ReduceLROnPlateau(_Watching):
    """Multiplies the learning rate by `factor` once `monitor` has not improved for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
        **kwargs: Any,
    ) -> None:
        if factor >= 1:
            raise ValueError("ReduceLROnPlateau needs a `factor` below 1.0.")
        self._watch(monitor, mode)
        self.factor, self.patience, self.verbose, self.mode = factor, patience, verbose, mode
        self.min_delta, self.cooldown, self.min_lr = kwargs.get("epsilon", min_delta), cooldown, min_lr
        self.wait = self.cooldown_counter = 0

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def in_cooldown(self) -> bool:
        """Whether the last reduction is too recent for epochs to count towards the next."""
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = {} if logs is None else logs
        logs["lr"] = rate = get_value(_rate_variable(self.model))
        value = self.get_monitor_value(logs)
        if value is None:
            return
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats_best(value, self.min_delta):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and float(rate) > self.min_lr:
                self._reduce(epoch, max(float(rate) * self.factor, self.min_lr))

    def _reduce(self, epoch: int, rate: float) -> None:
        set_value(self.model.optimizer.lr, rate)
        self.cooldown_counter, self.wait = self.cooldown, 0
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05d}: ReduceLROnPlateau reducing learning rate to {rate}.")


class LearningRateScheduler(Callback):
    """Before each epoch, sets the learning rate to `schedule(epoch, rate)`, or to `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    @override
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        variable = _rate_variable(self.model)
        try:
            inspect.signature(self.schedule).bind(epoch, 0.0)
        except TypeError:
            rate = self.schedule(epoch)
        else:
            rate = self.schedule(epoch, float(get_value(variable)))
        rate = get_value(rate)
        if not isinstance(rate, (float, np.floating)):
            raise ValueError("`schedule` has to return the learning rate as a float.")
        set_value(variable, rate)
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05d}: LearningRateScheduler reducing learning rate to {rate}.")

    @override
    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs["lr"] = get_value(self.model.optimizer.lr)


class TerminateOnNaN(Callback):
    """Stops training at the first loss that is not finite."""

    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if not np.isfinite((logs or {}).get("loss", 0.0)):
            print(f"Batch {batch}: Invalid loss, terminating training")
            self.model.stop_training = True

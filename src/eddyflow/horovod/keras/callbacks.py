"""Horovod's Keras callbacks."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.horovod import collectives, job
from eddyflow.keras import backend
from eddyflow.keras.callbacks import Callback


class BroadcastGlobalVariablesCallback(Callback):
    """Gives every rank the variables of `root_rank` when training begins."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        del device  # Placement does not change a result.
        super().__init__()
        self.root_rank = root_rank

    @override
    def on_train_begin(self, logs: Any = None) -> None:
        backend.get_session().run(collectives.broadcast_global_variables(self.root_rank))


class MetricAverageCallback(Callback):
    """Averages each epoch's metrics over all ranks, for the callbacks that come after it."""

    def __init__(self, device: str = "") -> None:
        del device  # Placement does not change a result.
        super().__init__()

    @override
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        every = job.allgather_object(logs or {}, name="metrics")
        for key in logs or ():
            logs[key] = np.mean([each[key] for each in every if key in each], axis=0)


class LearningRateScheduleCallback(Callback):
    """Sets the learning rate to `initial_lr * multiplier(epoch)` from `start_epoch` until `end_epoch`.

    `initial_lr` may come first, as in Horovod 0.28, or last, as before 0.21. It defaults to the optimizer's rate.
    """

    start_epoch: int

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__()
        # In the older order, the second place is that of `start_epoch`, which is an integer.
        has_multiplier_second = len(args) > 1 and not callable(args[0]) and not isinstance(args[1], Integral)
        if args and "initial_lr" not in options and ("multiplier" in options or has_multiplier_second):
            options["initial_lr"] = args[0]
            self._schedule(*args[1:], **options)
            factor = args[1] if len(args) > 1 else options["multiplier"]
            if not callable(factor):  # For Horovod 0.28, a number is a decay for each epoch.
                self.multiplier = lambda epoch: factor ** (epoch - self.start_epoch)
        else:
            self._schedule(*args, **options)

    def _schedule(
        self,
        multiplier: Any,
        start_epoch: int = 0,
        end_epoch: int | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        initial_lr: float | None = None,
    ) -> None:
        self.multiplier = multiplier if callable(multiplier) else lambda _epoch: multiplier
        self.staircase = staircase or not callable(multiplier)
        self.start_epoch, self.end_epoch, self.steps_per_epoch = start_epoch, end_epoch, steps_per_epoch
        self.momentum_correction, self.initial_lr = momentum_correction, initial_lr
        self._epoch = 0
        self._momentum: Any = None  # The usual value, while one step runs with a corrected one.

    def _rate(self) -> float:
        return float(backend.get_value(self.model.optimizer.lr))

    @override
    def on_train_begin(self, logs: Any = None) -> None:
        self.initial_lr = self._rate() if self.initial_lr is None else self.initial_lr
        if not self.steps_per_epoch:
            self.steps_per_epoch = self.params.get("steps") or -(-self.params["samples"] // self.params["batch_size"])

    @override
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    @override
    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        ended = self.end_epoch is not None and self._epoch >= self.end_epoch
        if self._epoch < self.start_epoch or ended or (self.staircase and batch):
            return
        optimizer, old = self.model.optimizer, self._rate()
        new = self.initial_lr * self.multiplier(self._epoch + (0 if self.staircase else batch / self._steps()))
        backend.set_value(optimizer.lr, new)
        if self.momentum_correction and hasattr(optimizer, "momentum") and old:
            # Keras's velocity has the old rate multiplied in.
            self._momentum = backend.get_value(optimizer.momentum)
            backend.set_value(optimizer.momentum, self._momentum * new / old)

    def _steps(self) -> int:
        return self.steps_per_epoch or 1

    @override
    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._momentum is not None:
            backend.set_value(self.model.optimizer.momentum, self._momentum)
            self._momentum = None

    @override
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["lr"] = self._rate()


def _starts_with_rate(args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether a warm-up's first argument is `initial_lr`, rather than `warmup_epochs`."""
    if not args or "initial_lr" in options:
        return False
    if "warmup_epochs" in options:
        return True
    if len(args) > 1:
        return not isinstance(args[1], bool)  # In the older order, the second is `momentum_correction`.
    if isinstance(args[0], Integral) or args[0] < 1:
        return not isinstance(args[0], Integral)
    raise ValueError(
        f"LearningRateWarmupCallback({args[0]}) is a learning rate in Horovod 0.28 and a number of epochs before 0.21. "
        "Pass it by name, as initial_lr or warmup_epochs."
    )


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the learning rate evenly from `initial_lr / size()` to `initial_lr`.

    `initial_lr` may come first, as in Horovod 0.28, or last, as before 0.21. It defaults to the optimizer's rate.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        if _starts_with_rate(args, options):
            args, options["initial_lr"] = args[1:], args[0]
        self._warm_up(*args, **options)

    def _warm_up(
        self,
        warmup_epochs: int = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
        initial_lr: float | None = None,
    ) -> None:
        def multiplier(epoch: float) -> float:
            done = (epoch + 1 / self._steps()) / warmup_epochs
            return (1 + done * (job.size() - 1)) / job.size()

        super().__init__(
            multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch, initial_lr=initial_lr
        )
        self.verbose = verbose

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch + 1 == self.end_epoch and job.rank() == 0:
            print(f"\nEpoch {epoch + 1}: the learning rate has warmed up to {self._rate():g}.")

"""`Callback`, and the callbacks that the loops add themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.keras.progress import Progbar

Logs = dict[str, Any]


class Callback:
    """Subclasses define the hooks that they need. `model` and `params` are set before the first is called."""

    model: Any = None
    validation_data: Any = None
    params: Logs

    def set_params(self, params: Logs) -> None:
        """Told the loop's settings, such as `epochs`, `steps` and the names of the `metrics`."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Told the model."""
        self.model = model

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """At the start of `fit`."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """At the end of `fit`."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Before each epoch of `fit`."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """After each epoch of `fit` and its validation, with the loss and metrics of both."""

    def on_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """The older name of `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """The older name of `on_train_batch_end`."""

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each training step."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each training step, with its loss and the metrics of the epoch so far."""
        self.on_batch_end(batch, logs)

    def on_test_begin(self, logs: Logs | None = None) -> None:
        """At the start of `evaluate` or of a validation."""

    def on_test_end(self, logs: Logs | None = None) -> None:
        """At the end of `evaluate` or of a validation."""

    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each batch of `evaluate` or of a validation."""

    def on_test_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each batch of `evaluate` or of a validation."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """At the start of `predict`."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """At the end of `predict`."""

    def on_predict_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Before each batch of `predict`."""

    def on_predict_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """After each batch of `predict`, with its `outputs`."""


class CallbackList:
    """Calls each hook of several callbacks in turn. They may also be Keras's, which lack the newer hooks."""

    def __init__(self, callbacks: Iterable[Any] | None = None) -> None:
        self.callbacks = list(callbacks or ())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.callbacks)

    def append(self, callback: Any) -> None:
        """Add a callback at the end."""
        self.callbacks.append(callback)

    def call_hook(self, name: str, *args: Any) -> None:
        """Call the method of this name of each callback that has it."""
        for callback in self.callbacks:
            hook = getattr(callback, name, None) or getattr(callback, name.replace("train_batch", "batch"), None)
            if hook is not None:
                hook(*args)

    def call_batch_hook(self, mode: str, moment: str, batch: int, logs: Logs) -> None:
        """`mode` is train, test or predict, and `moment` is begin or end."""
        self.call_hook(f"on_{mode}_batch_{moment}", batch, logs)

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Each method of `Callback`, for programs that run a loop of their own."""
        if not name.startswith(("on_", "set_")) or not hasattr(Callback, name):
            raise AttributeError(name)
        count = 2 if "batch" in name or "epoch" in name else 1

        def hook(*args: Any, logs: Logs | None = None) -> None:
            self.call_hook(name.replace("on_batch", "on_train_batch"), *(*args, {} if logs is None else logs)[:count])

        return hook


class BaseLogger(Callback):
    """Puts into an epoch's logs the mean of each value over its samples, or the last of `stateful_metrics`."""

    def __init__(self, stateful_metrics: Iterable[str] | None = None) -> None:
        self.stateful_metrics = set(stateful_metrics or ())

    @override
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.seen = 0
        self.totals: Logs = {}

    @override
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        size = logs.get("size", 0)
        self.seen += size
        for name in self.params["metrics"]:
            if name in self.stateful_metrics and name in logs:
                self.totals[name] = logs[name]
            elif name in logs:
                self.totals[name] = self.totals.get(name, 0) + np.float64(logs[name]) * size

    @override
    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is None:
            return
        for name, total in self.totals.items():
            logs[name] = total if name in self.stateful_metrics else total / self.seen


class History(Callback):
    """`history` has a list for each entry of the epochs' logs. `fit` returns one."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[Any]] = {}

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.epoch, self.history = [], {}

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)


class ProgbarLogger(Callback):
    """Prints each epoch's progress, counted in 'samples' or in 'steps'."""

    def __init__(self, count_mode: str = "samples", stateful_metrics: Iterable[str] | None = None) -> None:
        if count_mode not in ("samples", "steps"):
            raise ValueError(f"Unknown `count_mode`: {count_mode}")
        self.use_steps, self.stateful_metrics = count_mode == "steps", set(stateful_metrics or ())

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.verbose, self.epochs = self.params["verbose"], self.params["epochs"]
        self.target = self.params["steps" if self.use_steps else "samples"]

    @override
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        if self.verbose and self.epochs > 1:
            print(f"Epoch {epoch + 1}/{self.epochs}")
        self.seen, unit = 0, "step" if self.use_steps else "sample"
        self.progbar = Progbar(
            self.target, verbose=self.verbose, stateful_metrics=self.stateful_metrics, unit_name=unit
        )

    def _values(self, logs: Logs | None) -> list[tuple[str, Any]]:
        return [(name, logs[name]) for name in self.params["metrics"] if logs and name in logs]

    @override
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self.seen += 1 if self.use_steps else (logs or {}).get("size", 0)
        if self.target is None or self.seen < self.target:  # The last line waits for the validation's results.
            self.progbar.update(self.seen, self._values(logs))

    @override
    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.target = self.target or self.seen
        self.progbar.finish(self.seen, self._values(logs))


class LambdaCallback(Callback):
    """A callback whose hooks are these functions. Other keywords become attributes, and so may be hooks too."""

    def __init__(
        self,
        on_epoch_begin: Callable[..., Any] | None = None,
        on_epoch_end: Callable[..., Any] | None = None,
        on_batch_begin: Callable[..., Any] | None = None,
        on_batch_end: Callable[..., Any] | None = None,
        on_train_begin: Callable[..., Any] | None = None,
        on_train_end: Callable[..., Any] | None = None,
        **kwargs: Any,
    ) -> None:
        hooks = {name: hook for name, hook in locals().items() if name.startswith("on_") and hook is not None}
        vars(self).update(kwargs, **hooks)

"""The loops of `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import logging
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras.callbacks.base import BaseLogger, CallbackList, History, ProgbarLogger
from eddyflow.keras.training.sources import Arrays, ArraysAfterStream, Source

if TYPE_CHECKING:
    from eddyflow.keras.training.model import Model

_logger = logging.getLogger("tensorflow")


class _Epoch:
    """One pass of a model over a source, with the callbacks around each batch. `mode` is train, test or predict."""

    def __init__(self, model: Model, mode: str, source: Source, callbacks: CallbackList, bar: Any = None) -> None:
        self._model, self._mode, self._source, self._callbacks, self._bar = model, mode, source, callbacks, bar
        self.steps = 0

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        """Each batch's weight in a mean, and its results."""
        model, mode, source = self._model, self._mode, self._source
        names = ["outputs"] if mode == "predict" else model.metrics_names
        for batch in source.epoch():
            logs: dict[str, Any] = {"batch": self.steps, "size": len(batch) if source.counts_rows else 1}
            self._callbacks.call_batch_hook(mode, "begin", self.steps, logs)
            results = model._run_batch(mode, batch)
            yield (1 if source.samples is None else len(batch)), results
            logs.update(zip(names, [results] if mode == "predict" else results))
            self._callbacks.call_batch_hook(mode, "end", self.steps, logs)
            if self._bar is not None:
                self._bar.on_batch_end(self.steps, logs)
            self.steps += 1
            if mode == "train" and model.stop_training:
                return

    @property
    def ran_out(self) -> bool:
        return self._source.steps is not None and self.steps < self._source.steps

    def scores(self) -> list[Any]:
        """The mean loss, and each metric's value after the last batch."""
        self._model.reset_metrics()
        total, count = np.float64(0), 0
        last: list[Any] = []
        for weight, last in self:
            total, count = total + np.float64(last[0]) * weight, count + weight
        return [total / count, *last[1:]] if count else []


def _warn_of_end(source: Source) -> None:
    _logger.warning(
        f"Your data ran out before the {source.steps} steps that were asked for, so the loop stops here. Make sure "
        "that it gives enough batches, as a dataset does after `repeat()`."
    )


def _configure(model: Model, mode: str, source: Source, callbacks: CallbackList, verbose: int, **more: Any) -> Any:
    """Tell the callbacks of the model and the loop. Returns the progress bar, if there is to be one."""
    names = [] if mode == "predict" else list(model.metrics_names)
    params = {
        "batch_size": source.batch_size,
        "epochs": 1,
        "steps": source.steps or source.expected_steps,
        "samples": source.samples or source.steps or source.expected_steps,
        "verbose": 0,
        "do_validation": False,
        "metrics": names + [f"val_{name}" for name in names if more.get("do_validation")],
        **more,
    }
    callbacks.set_model(model)
    callbacks.set_params(params)
    if not verbose:
        return None
    bar = ProgbarLogger("steps" if source.samples is None else "samples", names[1:])
    bar.set_params({**params, "verbose": verbose})
    bar.on_train_begin()
    return bar


def _is_validation_epoch(frequency: int | Container[int], epoch: int) -> bool:
    if isinstance(frequency, int):
        if frequency < 1:
            raise ValueError("`validation_freq` has to be 1 or more.")
        return (epoch + 1) % frequency == 0
    if not isinstance(frequency, Container):
        raise ValueError("`validation_freq` must be an Integer or `collections.Container` (e.g. list, tuple, etc.)")
    return epoch + 1 in frequency


def _test(model: Model, source: Source, callbacks: CallbackList, bar: Any = None) -> list[Any]:
    callbacks.call_hook("on_test_begin", {})
    epoch = _Epoch(model, "test", source, callbacks, bar)
    scores = epoch.scores()
    if not scores:
        raise ValueError("The data to evaluate on gave no batch.")
    if epoch.ran_out:
        _warn_of_end(source)
    callbacks.call_hook("on_test_end", {})
    return scores


def fit(
    model: Model,
    source: Source,
    validation: Source | None,
    epochs: range,
    verbose: int,
    users_callbacks: Any,
    validation_freq: int | Container[int],
) -> History:
    """Train for these epochs, and return the history."""
    names = list(model.metrics_names)
    model.history, model.stop_training = History(), False
    callbacks = CallbackList([BaseLogger(names[1:]), *(users_callbacks or ()), model.history])
    bar = _configure(model, "train", source, callbacks, verbose, epochs=epochs.stop, do_validation=bool(validation))
    if isinstance(validation, (Arrays, ArraysAfterStream)):
        for callback in callbacks:
            callback.validation_data = [*validation.data.inputs, *validation.data.targets, *validation.data.weights]
    if verbose:
        _announce(source, validation)
    callbacks.call_hook("on_train_begin", {})
    for number in epochs:
        if model.stop_training:
            break
        logs: dict[str, Any] = {}
        callbacks.call_hook("on_epoch_begin", number, logs)
        if bar is not None:
            bar.on_epoch_begin(number)
        epoch = _Epoch(model, "train", source, callbacks, bar)
        logs.update(zip(names, epoch.scores()))
        if not epoch.steps and number == epochs.start:
            raise ValueError("Empty training data.")
        if (epoch.ran_out or not epoch.steps) and not model.stop_training:
            _warn_of_end(source)
            model.stop_training = True
        if validation is not None and _is_validation_epoch(validation_freq, number) and not model.stop_training:
            validation.restart()
            logs.update(zip((f"val_{name}" for name in names), _test(model, validation, callbacks)))
        if epoch.steps:
            callbacks.call_hook("on_epoch_end", number, logs)
        if bar is not None:
            bar.on_epoch_end(number, logs)
    callbacks.call_hook("on_train_end", {})
    return model.history


def _announce(source: Source, validation: Source | None) -> None:
    def extent(each: Source) -> str:
        return f"{each.steps or each.expected_steps} steps" if each.samples is None else f"{each.samples} samples"

    if source.samples is not None or not source.counts_rows:
        print(f"Train on {extent(source)}" + (f", validate on {extent(validation)}" if validation else ""))


def evaluate(model: Model, source: Source, verbose: int, users_callbacks: Any) -> Any:
    """The loss, or a list of it and the metrics."""
    callbacks = CallbackList(users_callbacks)
    bar = _configure(model, "test", source, callbacks, verbose)
    if bar is not None:
        bar.on_epoch_begin(0)
    scores = _test(model, source, callbacks, bar)
    if bar is not None:
        bar.on_epoch_end(0, dict(zip(model.metrics_names, scores)))
    return scores if len(scores) > 1 else scores[0]


def _joined(parts: tuple[Any, ...]) -> Any:
    if not isinstance(parts[0], tf.SparseTensorValue):
        return np.concatenate(parts) if np.ndim(parts[0]) else np.array(parts)
    indices, rows = [], 0
    for part in parts:
        indices.append(part.indices + np.eye(1, len(part.dense_shape), dtype=np.int64) * rows)
        rows += part.dense_shape[0]
    shape = np.array([rows, *np.max([part.dense_shape[1:] for part in parts], 0)])
    return tf.SparseTensorValue(np.concatenate(indices), np.concatenate([part.values for part in parts]), shape)


def predict(model: Model, source: Source, verbose: int, users_callbacks: Any) -> Any:
    """The output for all the batches, or a list of the outputs."""
    callbacks = CallbackList(users_callbacks)
    bar = _configure(model, "predict", source, callbacks, verbose)
    if bar is not None:
        bar.on_epoch_begin(0)
    callbacks.call_hook("on_predict_begin", {})
    epoch = _Epoch(model, "predict", source, callbacks, bar)
    outputs = [_joined(parts) for parts in zip(*(results for _, results in epoch))]
    if not outputs:
        raise ValueError("The data to predict on gave no batch.")
    if epoch.ran_out:
        _warn_of_end(source)
    callbacks.call_hook("on_predict_end", {})
    if bar is not None:
        bar.on_epoch_end(0)
    return outputs if len(outputs) > 1 else outputs[0]

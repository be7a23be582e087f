"""What a model offers for export. Each kind of output makes a signature once it is given the model's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from eddyflow.api.framework.graphs import with_dependencies
from eddyflow.api.saving import signatures
from eddyflow.graph import Operation, Tensor, dtypes
from eddyflow.ops import constant

Key = str | tuple[str, ...]
Outputs = Tensor | Mapping[Key, Tensor]


def _key_text(key: Key) -> str:
    text = "/".join(key) if isinstance(key, tuple) else key
    if not isinstance(text, str):
        raise ValueError(f"The key of an output must be a string, not {key!r}")
    return text


def _by_key(outputs: Outputs, default_key: str) -> dict[str, Tensor]:
    named = outputs if isinstance(outputs, Mapping) else {default_key: outputs}
    for key, value in named.items():
        if not isinstance(value, Tensor):
            raise ValueError(f"The output {key!r} must be a Tensor, not {value!r}")
    return {_key_text(key): value for key, value in named.items()}


def _serialized_examples(receiver_tensors: Mapping[str, Tensor], kind: str) -> Tensor:
    tensors = list(receiver_tensors.values())
    if len(tensors) != 1 or tensors[0].dtype != dtypes.string:
        raise ValueError(f"{kind} takes one string tensor as its input, not {receiver_tensors}")
    return tensors[0]


def _is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.is_floating


class ExportOutput:
    """The base of the outputs that an EstimatorSpec lists in `export_outputs`."""

    def as_signature_def(self, receiver_tensors: Mapping[str, Tensor]) -> Any:
        """The SignatureDef from these inputs to this output. ValueError if its method cannot take them."""
        raise NotImplementedError(f"{type(self).__name__} must define as_signature_def")


class PredictOutput(ExportOutput):
    """Any tensors, by name. A lone tensor is named "output"."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = _by_key(outputs, "output")

    def as_signature_def(self, receiver_tensors: Mapping[str, Tensor]) -> Any:
        return signatures.predict_signature_def(dict(receiver_tensors), self.outputs)


class ClassificationOutput(ExportOutput):
    """Scores, class labels or both, for serialized Examples."""

    def __init__(self, scores: Tensor | None = None, classes: Tensor | None = None) -> None:
        if scores is None and classes is None:
            raise ValueError("A classification needs `scores`, `classes` or both.")
        if scores is not None and not _is_floating(scores):
            raise ValueError(f"`scores` takes a floating-point tensor, not {scores}")
        if classes is not None and not (isinstance(classes, Tensor) and classes.dtype == dtypes.string):
            raise ValueError(f"`classes` takes a string tensor, not {classes}")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Tensor]) -> Any:
        examples = _serialized_examples(receiver_tensors, "Classification")
        return signatures.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    """One number for each serialized Example."""

    def __init__(self, value: Tensor) -> None:
        if not _is_floating(value):
            raise ValueError(f"A regression's `value` takes a floating-point tensor, not {value}")
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Tensor]) -> Any:
        return signatures.regression_signature_def(_serialized_examples(receiver_tensors, "Regression"), self.value)


def _prefixed(key: str, prefix: str) -> str:
    return key if key.startswith(prefix) else f"{prefix}/{key}"


def _under(prefix: str, outputs: Outputs | None) -> dict[str, Tensor] | None:
    if outputs is None:
        return None
    return {_prefixed(key, prefix): value for key, value in _by_key(outputs, prefix).items()}


class SupervisedOutput(ExportOutput):
    """The loss, predictions and metrics of a graph that takes labels."""

    LOSS_NAME, PREDICTIONS_NAME, METRICS_NAME = "loss", "predictions", "metrics"
    METRIC_VALUE_SUFFIX, METRIC_UPDATE_SUFFIX = "value", "update_op"
    _signature_def: Callable[..., Any]

    def __init__(self, loss: Outputs | None = None, predictions: Outputs | None = None, metrics: Any = None) -> None:
        self.loss, self.predictions = _under(self.LOSS_NAME, loss), _under(self.PREDICTIONS_NAME, predictions)
        self.metrics = None if metrics is None else self._metric_tensors(metrics)

    def _metric_tensors(self, metrics: Any) -> dict[str, Tensor]:
        tensors: dict[Key, Tensor] = {}
        for key, metric in (metrics if isinstance(metrics, Mapping) else {self.METRICS_NAME: metrics}).items():
            value, update = metric if isinstance(metric, tuple) else (metric.result(), *metric.updates)
            if isinstance(update, Operation):  # A signature holds only tensors.
                update = with_dependencies([update], constant([]), name="metric_op_wrapper")
            stem = _prefixed(_key_text(key), self.METRICS_NAME)
            tensors[f"{stem}/{self.METRIC_VALUE_SUFFIX}"] = value
            tensors[f"{stem}/{self.METRIC_UPDATE_SUFFIX}"] = update
        return _by_key(tensors, self.METRICS_NAME)

    def as_signature_def(self, receiver_tensors: Mapping[str, Tensor]) -> Any:
        return type(self)._signature_def(receiver_tensors, self.loss, self.predictions, self.metrics)


class TrainOutput(SupervisedOutput):
    """The outputs of an exported training graph."""

    _signature_def = signatures.supervised_train_signature_def


class EvalOutput(SupervisedOutput):
    """The outputs of an exported evaluation graph."""

    _signature_def = signatures.supervised_eval_signature_def

"""What `compile` asks of each output of a model: its loss, its weight and its metrics, with their names."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras import losses, metrics

_ACCURACY, _CROSSENTROPY = ("accuracy", "acc"), ("crossentropy", "ce")
_logger = logging.getLogger("tensorflow")


@dataclass
class CompileArguments:
    """As the user gave them."""

    loss: Any
    metrics: Any
    loss_weights: Any
    sample_weight_mode: Any
    weighted_metrics: Any
    target_tensors: Any


@dataclass
class Output:
    """An output without a loss has no target, and no metrics."""

    name: str
    loss: losses.Loss | None
    loss_weight: Any
    sample_weight_mode: str | None
    target_tensor: Any
    weight_tensor: Any = None  # Sample weights that are part of the graph, and not fed.
    target_placeholders: dict[int | None, Any] = field(default_factory=dict)  # By rank.
    loss_mean: Any = None  # Reports the output's own loss, if the model has several.
    metrics: list[Any] = field(default_factory=list)
    weighted_metrics: list[Any] = field(default_factory=list)

    def has_loss(self, function: Any) -> bool:
        """Whether the loss is this function of `tf.keras.losses`, or its class."""
        return getattr(self.loss, "fn", None) is function


def _by_output(argument: str, value: Any, names: Sequence[str], default: Any = None) -> list[Any] | None:
    """One item for each output from a dictionary or a list. None if `value` is neither."""
    if isinstance(value, Mapping):
        for key in value:
            if key not in names:
                raise ValueError(f'Unknown entry in {argument} dictionary: "{key}". Only expected the keys {names}')
        return [value.get(name, default) for name in names]
    if not isinstance(value, (list, tuple)):
        return None
    if len(value) != len(names):
        raise ValueError(f"A list of `{argument}` needs an entry for each of the {len(names)} outputs, but is {value}")
    return list(value)


def _is_config(value: Any) -> bool:
    return isinstance(value, dict) and {"class_name", "config"} <= value.keys()


def as_loss_object(loss: Any) -> losses.Loss | None:
    """A `Loss` from its name, configuration or function."""
    found = losses.get(loss)
    if isinstance(found, type):
        raise ValueError(f"Received the class {found.__name__} as a loss. Pass an instance of it.")
    if found is None or isinstance(found, losses.Loss):
        return found
    name = getattr(found, "__name__", type(found).__name__)
    return losses.LossFunctionWrapper(found, losses.Reduction.SUM_OVER_BATCH_SIZE, name)


def _losses(loss: Any, names: Sequence[str]) -> list[losses.Loss | None]:
    listed = None if _is_config(loss) else _by_output("loss", loss or {}, names)
    for name in names if isinstance(loss, Mapping) and listed is not None else ():
        if name not in loss:
            _logger.warning(f"Output {name} missing from loss dictionary, so it takes no target in fit or evaluate.")
    return [as_loss_object(each) for each in listed or [loss] * len(names)]


def _loss_weights(weights: Any, names: Sequence[str]) -> list[Any]:
    listed = _by_output("loss_weights", {} if weights is None else weights, names, 1.0)
    if listed is None:
        raise TypeError(f"`loss_weights` takes a list or a dict, not {weights}")
    return listed


def _modes(mode: Any, names: Sequence[str], scored: list[bool]) -> list[str | None]:
    for name in itertools.compress(names, scored) if isinstance(mode, Mapping) else ():
        if name not in mode:
            raise ValueError(f"Output {name} missing from sample_weight_modes dictionary")
    return _by_output("sample_weight_mode", mode, names) or [mode] * len(names)


def _targets(tensors: Any, names: Sequence[str]) -> list[Any]:
    if tensors is None or (isinstance(tensors, list) and not tensors):
        return [None] * len(names)
    listed = _by_output("target_tensors", [tensors] if tf.is_tensor(tensors) else tensors, names)
    if listed is None:
        raise TypeError(f"`target_tensors` takes one tensor, a list or a dict, not {tensors}")
    return listed


def _metrics_by_output(chosen: Any, names: Sequence[str]) -> list[list[Any]]:
    if not chosen:
        return [[] for _ in names]
    if not isinstance(chosen, (list, tuple, Mapping)):
        raise TypeError(f"`metrics` takes a list or a dict, not {chosen}")
    if isinstance(chosen, Mapping) or any(isinstance(each, list) for each in chosen):
        listed = _by_output("metrics", chosen, names, []) or []
        return [list(each) if isinstance(each, (list, tuple)) else [each] for each in listed]
    if len(names) == 1:
        return [list(chosen)]
    return [[metrics.clone_metric(each) for each in chosen] for _ in names]


def _metric_object(metric: Any, output: Output, tensor: Any, is_weighted: bool) -> tuple[Any, str]:
    """The metric, and the name that it has unless the model has several outputs."""
    prefix = "weighted_" if is_weighted else ""
    if metric not in _ACCURACY + _CROSSENTROPY:
        found = metrics.get(metric)
        name = getattr(found, "name", None) or getattr(found, "__name__", type(found).__name__)
        if not isinstance(found, metrics.Metric):
            found = metrics.MeanMetricWrapper(found, name)
        return found, prefix + name
    if tensor.shape[-1:].as_list() == [1] or output.has_loss(losses.binary_crossentropy):
        kind = "binary"
    elif output.has_loss(losses.sparse_categorical_crossentropy):
        kind = "sparse_categorical"
    else:
        kind = "categorical"
    measure, name = ("accuracy", "acc") if metric in _ACCURACY else ("crossentropy", "ce")
    return metrics.MeanMetricWrapper(metrics.get(f"{kind}_{measure}"), name), prefix + name


def plan_outputs(arguments: CompileArguments, names: Sequence[str], tensors: Sequence[Any]) -> list[Output]:
    """Sort the arguments of `compile` by output, and make the metrics."""
    chosen = _losses(arguments.loss, names)
    columns = (
        _loss_weights(arguments.loss_weights, names),
        _modes(arguments.sample_weight_mode, names, [loss is not None for loss in chosen]),
        _targets(arguments.target_tensors, names),
    )
    outputs = [Output(*row) for row in zip(names, chosen, *columns)]
    plain, weighted = (_metrics_by_output(each, names) for each in (arguments.metrics, arguments.weighted_metrics))
    used: set[str] = set()

    def named(metric: Any, output: Output, tensor: Any, is_weighted: bool) -> Any:
        found, name = _metric_object(metric, output, tensor, is_weighted)
        name = f"{output.name}_{name}" if len(outputs) > 1 else name
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        found._name = next(each for each in candidates if each not in used)
        used.add(found.name)
        return found

    for output, tensor, own_plain, own_weighted in zip(outputs, tensors, plain, weighted):
        if output.loss is not None:
            output.loss_mean = metrics.Mean(f"{output.name}_loss") if len(outputs) > 1 else None
            output.metrics = [named(metric, output, tensor, False) for metric in own_plain]
            output.weighted_metrics = [named(metric, output, tensor, True) for metric in own_weighted]
    return outputs

"""The tensors of a compiled model's loss and metrics, and the functions that run them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.keras.backend.functions import Function
from eddyflow.keras.backend.settings import floatx
from eddyflow.keras.backend.tensors import is_placeholder
from eddyflow.keras.engine.nodes import mask_of
from eddyflow.keras.reduction import Reduction, weighted
from eddyflow.keras.training.outputs import Output

if TYPE_CHECKING:
    from eddyflow.keras.training.compiled import CompiledNetwork


def takes_target(output: Output) -> bool:
    """Whether the data must give this output's targets."""
    return output.loss is not None and (output.target_tensor is None or is_placeholder(output.target_tensor))


def _placeholder(name: str, rank: int | None, dtype: Any) -> tf.Tensor:
    return tf.placeholder(dtype, None if rank is None else [None] * rank, name)


class Objective:
    """Built for one form of data: the ranks of each fed output's targets, and of its sample weights if it has any."""

    def __init__(
        self, model: CompiledNetwork, target_ranks: Sequence[int | None], weight_ranks: Sequence[int | None]
    ) -> None:
        self.functions: dict[str, Function | None] = {}
        self.targets: list[Any] = []
        self.sample_weights: list[Any] = []
        self.feed_targets: list[Any] = []
        self.feed_weights: list[Any] = []
        self._results: dict[Any, Any] = {}
        forms = iter(zip(target_ranks, weight_ranks))
        terms = []
        for output, prediction in zip(model._planned_outputs, model.outputs):
            if output.loss is not None:
                self._add_data(output, prediction, *(next(forms) if takes_target(output) else (None, None)))
                terms.append(self._score(output, prediction, self.targets[-1], self.sample_weights[-1]))
        with tf.name_scope("loss"):
            added = model._of_own_inputs(model.losses)
            if not terms and not added:
                raise ValueError("There is nothing to minimize: pass a `loss` to `compile`, or use `add_loss`.")
            dtype = (terms or added)[0].dtype.base_dtype
            total: Any = sum(tf.cast(term, dtype) for term in (*terms, *added))
            self.total_loss = tf.reduce_mean(total) if total.shape.ndims != 0 else total
        recorded = [pair for layer in model._family() for pair in getattr(layer, "_metric_results", ())]
        own = set(model._of_own_inputs([result for _, result in recorded]))
        for metric, result in recorded:
            if result in own:
                self._add_result(metric, result)

    def _add_data(self, output: Output, prediction: Any, target_rank: int | None, weight_rank: int | None) -> None:
        target = output.target_placeholders.get(target_rank, output.target_tensor)
        if target is None:
            target = _placeholder(f"{output.name}_target", target_rank, prediction.dtype.base_dtype)
            output.target_placeholders[target_rank] = target
        weights = output.weight_tensor
        if weight_rank is not None:
            weights = _placeholder(f"{output.name}_sample_weights", weight_rank, floatx())
            self.feed_weights.append(weights)
        self.targets.append(target)
        self.sample_weights.append(weights)
        if takes_target(output):
            self.feed_targets.append(target)

    def _score(self, output: Output, prediction: Any, target: Any, weights: Any) -> tf.Tensor:
        """Gives the output's share of the total loss, and updates its metrics."""
        assert output.loss is not None
        mask = mask_of(prediction)
        if mask is not None:
            mask = tf.cast(mask, prediction.dtype)
            weights = mask if weights is None else weighted(mask, weights)
        with tf.name_scope("metrics"):
            for group, own_weights in ((output.metrics, mask), (output.weighted_metrics, weights)):
                options = {} if own_weights is None else {"sample_weight": own_weights}
                for metric in group:
                    self._add_result(metric, metric(target, prediction, **options))
        with tf.name_scope("loss"), tf.name_scope(f"{output.name}_loss"):
            loss = output.loss(target, prediction, sample_weight=weights)
            if output.loss_mean is not None:
                self._add_result(output.loss_mean, output.loss_mean(loss))
            if output.loss.reduction == Reduction.NONE:
                loss = tf.reduce_mean(loss)
            return loss * tf.cast(output.loss_weight, loss.dtype)

    def _add_result(self, metric: Any, result: Any) -> None:
        """A metric that is updated several times in a step reports its value after the last."""
        if metric in self._results:
            with tf.control_dependencies([self._results[metric]]):
                result = tf.identity(result)
        self._results[metric] = result

    def result_of(self, metric: Any) -> Any:
        """The tensor that updates `metric` and gives its value."""
        if metric not in self._results:  # It was added in the call of another model.
            self._results[metric] = metric.result()
        return self._results[metric]

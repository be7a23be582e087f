"""Building a training step from a loss: `create_train_op` and `optimize_loss`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.framework.graphs import with_dependencies
from eddyflow.api.training.averages import assign_moving_average
from eddyflow.contrib.summaries import add_gradients_summaries

Pairs = list[tuple[Any, Any]]
DEFAULT = 0  # Stands for "the graph's own", where None means "none".

OPTIMIZER_CLS_NAMES = {
    "Adagrad": tf.train.AdagradOptimizer,
    "Adam": tf.train.AdamOptimizer,
    "Ftrl": tf.train.FtrlOptimizer,
    "Momentum": partial(tf.train.MomentumOptimizer, momentum=0.9),
    "RMSProp": tf.train.RMSPropOptimizer,
    "SGD": tf.train.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = ["learning_rate", "loss", "gradients", "gradient_norm", "global_gradient_norm"]


def _changed(grad: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(grad, tf.IndexedSlices):
        return tf.IndexedSlices(change(grad.values), grad.indices, grad.dense_shape)
    return None if grad is None else change(grad)


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """`(gradient, variable)` pairs with each gradient's own norm clipped to `max_norm`."""
    return [(_changed(grad, lambda x: tf.clip_by_norm(x, max_norm)), var) for grad, var in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    """`clip_gradient_norms` as a function of the pairs alone."""
    return partial(clip_gradient_norms, max_norm=max_norm)


def adaptive_clipping_fn(
    std_factor: float = 2.0,
    decay: float = 0.95,
    static_max_norm: float | None = None,
    global_step: Any = None,
    report_summary: bool = False,
    epsilon: float = 1e-8,
    name: str | None = None,
) -> Callable[[Pairs], Pairs]:
    """A function that shrinks gradients to their usual norm if its logarithm is `std_factor` deviations too high."""

    def average(label: str, value: Any) -> Any:
        rate: Any = decay
        if global_step is not None:  # The first steps weigh all that they have seen alike.
            steps = tf.cast(global_step, tf.float32)
            rate = tf.minimum(decay, steps / (steps + 1))
        variable = tf.get_variable(label, [], value.dtype, tf.zeros_initializer(), trainable=False)
        return assign_moving_average(variable, value, rate, zero_debias=False)

    def clip(grads_and_vars: Pairs) -> Pairs:
        norm = tf.global_norm([grad for grad, _ in grads_and_vars])
        with tf.variable_scope(name, "AdaptiveMaxNorm", [norm]):
            size = tf.log(norm + epsilon)
            mean, mean_square = average("mean", size), average("sq_mean", tf.square(size))
            limit = tf.exp(mean + std_factor * tf.sqrt(tf.maximum(mean_square - tf.square(mean), epsilon)))
        if report_summary:
            tf.summary.scalar("global_norm/adaptive_max_gradient_norm", limit)
        factor = tf.where_v2(norm < limit, 1.0, tf.exp(mean) / norm)
        if static_max_norm is not None:
            factor = tf.minimum(factor, static_max_norm / norm)
        return [(_changed(grad, partial(tf.multiply, y=factor)), var) for grad, var in grads_and_vars]

    return clip


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """`gradient_multipliers` has variables or their names as keys."""
    if not isinstance(gradient_multipliers, dict) or not gradient_multipliers:
        raise ValueError(f"gradient_multipliers must be a dictionary with entries, not {gradient_multipliers!r}")
    pairs = []
    for grad, var in grads_and_vars:
        for key in [key for key in (var, var.op.name, var.name) if key in gradient_multipliers][:1]:
            if grad is None:
                raise ValueError(f"{var.name} has a multiplier but no gradient")
            grad = _changed(grad, partial(tf.multiply, y=tf.cast(gradient_multipliers[key], grad.dtype)))
        pairs.append((grad, var))
    return pairs


def _after_updates(loss: Any, update_ops: Any) -> Any:
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else list(update_ops)
    return with_dependencies([tf.group(*updates, name="update_barrier")], loss) if updates else loss


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Any = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Any:
    """A tensor that takes one step, and whose value is the loss before it."""
    if global_step is DEFAULT:
        global_step = tf.train.get_or_create_global_step()
    total_loss = _after_updates(total_loss, update_ops)
    pairs = optimizer.compute_gradients(
        total_loss,
        tf.trainable_variables() if variables_to_train is None else variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn:
        pairs = transform_grads_fn(pairs)
    if summarize_gradients:
        with tf.name_scope("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with tf.name_scope("train_op"):
        if check_numerics:
            total_loss = tf.check_numerics(total_loss, "LossTensor is inf or nan")
        train_op = with_dependencies([step], total_loss)
    tf.add_to_collection(tf.GraphKeys.TRAIN_OP, train_op)
    return train_op


def create_slim_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Any:
    """A tensor that runs the update ops, applies the gradients and gives the loss."""

    def transform(pairs: Pairs) -> Pairs:
        pairs = multiply_gradients(pairs, gradient_multipliers) if gradient_multipliers else pairs
        return clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs

    return create_train_op(
        total_loss,
        optimizer,
        global_step,
        update_ops,
        variables_to_train,
        transform,
        summarize_gradients,
        gate_gradients,
        aggregation_method,
        colocate_gradients_with_ops,
        check_numerics,
    )


def _made_optimizer(optimizer: Any, rate: Any) -> Any:
    if isinstance(optimizer, str):
        if optimizer not in OPTIMIZER_CLS_NAMES or rate is None:
            raise ValueError(
                f"An optimizer given by name must be one of {list(OPTIMIZER_CLS_NAMES)}, with a "
                f"learning rate; got {optimizer!r} and {rate}"
            )
        optimizer = OPTIMIZER_CLS_NAMES[optimizer]
    if callable(optimizer):
        optimizer = optimizer() if rate is None else optimizer(rate)
    if not isinstance(optimizer, tf.train.Optimizer):
        raise ValueError(f"optimizer must be an Optimizer, its name, or a function that makes one, not {optimizer!r}")
    return optimizer


def _learning_rate(rate: Any, decay_fn: Any, global_step: Any) -> Any:
    if isinstance(rate, float) and rate >= 0:
        rate = tf.get_variable("learning_rate", [], trainable=False, initializer=tf.constant_initializer(rate))
    elif rate is not None and not tf.is_tensor(rate):
        raise ValueError(f"`learning_rate` takes a float of 0 or more, or a scalar tensor, not {rate!r}")
    if rate is None or decay_fn is None:
        return rate
    if global_step is None:
        raise ValueError("learning_rate_decay_fn needs a global step.")
    return decay_fn(rate, global_step)


def _summarize(wanted: Any, rate: Any, loss: Any, pairs: Pairs) -> None:
    if "learning_rate" in wanted and rate is not None:
        tf.summary.scalar("learning_rate", rate)
    if "loss" in wanted:
        tf.summary.scalar("loss", loss)
    for grad, var in pairs:
        label, values = var.name.replace(":", "_"), getattr(grad, "values", grad)
        if grad is not None and "gradients" in wanted:
            tf.summary.histogram(f"gradients/{label}", values)
        if grad is not None and "gradient_norm" in wanted:
            tf.summary.scalar(f"gradient_norm/{label}", tf.global_norm([values]))


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: Any = None,
    gradient_multipliers: Any = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Any = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Any:
    """A training op that gives `loss`, with optional noise, scaling and clipping of gradients and decay of the rate."""
    summaries = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if unknown := set(summaries) - set(OPTIMIZER_SUMMARIES):
        raise ValueError(f"summaries must be among {OPTIMIZER_SUMMARIES}, not {sorted(unknown)}")
    del colocate_gradients_with_ops  # There is one device.
    global_step = tf.train.get_global_step() if global_step is None else global_step

    def summarize_norm(label: str) -> None:
        if {"global_gradient_norm", "gradient_norm"} & set(summaries):
            tf.summary.scalar(f"global_norm/{label}", tf.global_norm([grad for grad, _ in pairs]))

    with tf.variable_scope(name, "OptimizeLoss", [loss, global_step]):
        loss = _after_updates(tf.convert_to_tensor(loss), update_ops)
        rate = _learning_rate(learning_rate, learning_rate_decay_fn, global_step)
        optimizer = _made_optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(loss, tf.trainable_variables() if variables is None else variables)
        if gradient_noise_scale is not None:
            pairs = [
                (
                    grad
                    if grad is None
                    else tf.convert_to_tensor(grad) + gradient_noise_scale * tf.truncated_normal(var.shape),
                    var,
                )
                for grad, var in pairs
            ]
        if gradient_multipliers is not None:
            pairs = multiply_gradients([pair for pair in pairs if pair[0] is not None], gradient_multipliers)
        summarize_norm("gradient_norm")
        if clip_gradients is not None:
            grads, owners = zip(*pairs)
            pairs = (
                clip_gradients(pairs)
                if callable(clip_gradients)
                else list(zip(tf.clip_by_global_norm(grads, clip_gradients)[0], owners))
            )
            summarize_norm("clipped_gradient_norm")
        _summarize(summaries, rate, loss, pairs)
        step = optimizer.apply_gradients(pairs, global_step if increment_global_step else None, name="train")
        return with_dependencies([step], loss)

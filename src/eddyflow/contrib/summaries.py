"""The summary helpers of tf.contrib.layers, slim and tf.contrib.training."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import GraphKeys


def summarize_tensor(tensor: Any, tag: str | None = None) -> Any:
    """A scalar summary of a scalar, or a histogram summary of any other tensor."""
    if tensor.dtype.kind not in "fiu":
        return None
    if tensor.shape.ndims == 0:
        return tf.summary.scalar(tag or f"{tensor.op.name}_summary", tensor)
    return tf.summary.histogram(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: Any) -> Any:
    """A histogram summary of an activation, and for a ReLU also the share of it that is zero."""
    for kinds, label, level in ((("Relu", "Softplus", "Relu6"), "zeros", 0.0), (("Relu6",), "sixes", 6.0)):
        if op.op.type in kinds:
            values = tf.cast(op, tf.float32)
            at_limit = values > level - 1e-6 if level else values < 1e-6
            tf.summary.scalar(f"{op.op.name}/{label}", tf.reduce_mean(tf.cast(at_limit, tf.float32)))
    return tf.summary.histogram(f"{op.op.name}/activation", op)


def summarize_tensors(tensors: Any, summarizer: Callable[[Any], Any] = summarize_tensor) -> list[Any]:
    """The summary that `summarizer` makes of each tensor."""
    return [summarizer(tensor) for tensor in tensors]


def summarize_collection(
    collection: str, name_filter: str | None = None, summarizer: Callable[[Any], Any] = summarize_tensor
) -> list[Any]:
    """Summaries of the tensors of a collection, or of those whose names match `name_filter`."""
    return [summarizer(each) for each in tf.get_collection(collection) if re.match(name_filter or "", each.op.name)]


def summarize_variables(
    name_filter: str | None = None, summarizer: Callable[[Any], Any] = summarize_tensor
) -> list[Any]:
    """`summarize_collection` for the graph's global variables."""
    return summarize_collection(GraphKeys.GLOBAL_VARIABLES, name_filter, summarizer)


def summarize_weights(name_filter: str | None = None, summarizer: Callable[[Any], Any] = summarize_tensor) -> list[Any]:
    """`summarize_collection` for the graph's weights."""
    return summarize_collection(GraphKeys.WEIGHTS, name_filter, summarizer)


def summarize_biases(name_filter: str | None = None, summarizer: Callable[[Any], Any] = summarize_tensor) -> list[Any]:
    """`summarize_collection` for the graph's biases."""
    return summarize_collection(GraphKeys.BIASES, name_filter, summarizer)


def summarize_activations(
    name_filter: str | None = None, summarizer: Callable[[Any], Any] = summarize_activation
) -> list[Any]:
    """`summarize_collection` for the graph's activations."""
    return summarize_collection(GraphKeys.ACTIVATIONS, name_filter, summarizer)


def _add(
    kind: str, tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Any:
    tag = "/".join(filter(None, [prefix, name or tensor.op.name]))
    if not print_summary:
        return getattr(tf.summary, kind)(tag, tensor)
    summary = tf.Print(getattr(tf.summary, kind)(tag, tensor, collections=[]), [tensor], tag)
    tf.add_to_collection(GraphKeys.SUMMARIES, summary)
    return summary


def add_zero_fraction_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Any:
    """A scalar summary of the share of a tensor's elements that are zero."""
    name = f"{name or tensor.op.name}/Fraction_of_Zero_Values"
    return _add("scalar", tf.nn.zero_fraction(tensor), name, prefix, print_summary)


def _add_each(add: Callable[..., Any], tensors: Any, prefix: str | None = None, print_summary: bool = False) -> Any:
    return [add(tensor, None, prefix, print_summary) for tensor in tensors]


def add_scalar_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Any:
    """A scalar summary of a tensor, tagged `prefix/name`. The name defaults to that of its op."""
    return _add("scalar", tensor, name, prefix, print_summary)


def add_histogram_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Any:
    """A histogram summary of a tensor, tagged `prefix/name`. The name defaults to that of its op."""
    return _add("histogram", tensor, name, prefix, print_summary)


def add_image_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Any:
    """An image summary of a tensor, tagged `prefix/name`. The name defaults to that of its op."""
    return _add("image", tensor, name, prefix, print_summary)


def add_scalar_summaries(tensors: Any, prefix: str | None = None, print_summary: bool = False) -> list[Any]:
    """`add_scalar_summary` for each of the tensors."""
    return _add_each(add_scalar_summary, tensors, prefix, print_summary)


def add_histogram_summaries(tensors: Any, prefix: str | None = None, print_summary: bool = False) -> list[Any]:
    """`add_histogram_summary` for each of the tensors."""
    return _add_each(add_histogram_summary, tensors, prefix, print_summary)


def add_image_summaries(tensors: Any, prefix: str | None = None, print_summary: bool = False) -> list[Any]:
    """`add_image_summary` for each of the tensors."""
    return _add_each(add_image_summary, tensors, prefix, print_summary)


def add_zero_fraction_summaries(tensors: Any, prefix: str | None = None, print_summary: bool = False) -> list[Any]:
    """`add_zero_fraction_summary` for each of the tensors."""
    return _add_each(add_zero_fraction_summary, tensors, prefix, print_summary)


def add_gradients_summaries(grads_and_vars: Any) -> list[Any]:
    """Summaries of each gradient's values and of its norm."""
    summaries = []
    for grad, var in grads_and_vars:
        if grad is not None:
            values = getattr(grad, "values", grad)
            summaries += [
                tf.summary.histogram(f"{var.op.name}_gradient", values),
                tf.summary.scalar(f"{var.op.name}_gradient_norm", tf.global_norm([values])),
            ]
    return summaries

"""Checking the arrays that are given to a model, and putting them in the order of its inputs or outputs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras import losses
from eddyflow.keras.training.outputs import Output

_ELEMENTWISE_LOSSES = (losses.mean_squared_error, losses.binary_crossentropy, losses.categorical_crossentropy)


def shape_of(array: Any) -> tuple[int, ...]:
    """The shape of an array, a sparse matrix or the value of a sparse tensor."""
    return tuple(array.dense_shape if isinstance(array, tf.SparseTensorValue) else array.shape)


def as_array(value: Any) -> Any:
    """An array, or something that can be sliced as one, with one column if it had a single axis."""
    if isinstance(value, tf.SparseTensorValue) or value is None:
        return value
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if hasattr(value, "iloc") or not hasattr(value, "shape"):
        value = np.asarray(value)
    return np.expand_dims(value, 1) if len(value.shape) == 1 else value


def is_single_array(data: Any) -> bool:
    """Whether `data` is one array, perhaps written as lists of numbers, and not several."""
    if isinstance(data, tf.SparseTensorValue) or not isinstance(data, (list, tuple)):
        return not isinstance(data, Mapping)
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return isinstance(data, (int, float, str, bytes, np.generic))


def _flattened(data: Any) -> list[Any]:
    if is_single_array(data):
        return [data]
    items = [data[key] for key in sorted(data)] if isinstance(data, Mapping) else data
    return [array for item in items for array in _flattened(item)]


def in_order(data: Any, names: Sequence[str], role: str) -> list[Any]:
    """One array for each name, from a dictionary, a list, or the only one."""
    if not names:
        if data is not None and len(data) and not isinstance(data, Mapping):
            raise ValueError(f"Error when checking model {role}: the model takes none, yet was given {str(data)[:200]}")
        return []
    if data is None:
        raise ValueError(f"Error when checking model {role}: expected data for {list(names)}, but got None.")
    if isinstance(data, Mapping):
        for name in names:
            if name not in data:
                raise ValueError(f"The dict has no entry '{name}'. It needs all of these: {list(names)}")
        return [as_array(data[name]) for name in names]
    if isinstance(data, (list, tuple)) and len(data) == len(names) and all(isinstance(x, list) for x in data):
        arrays = list(data) if len(names) > 1 or isinstance(data[0][0], (list, np.ndarray)) else [data]
    else:
        arrays = _flattened(data)
    if len(arrays) != len(names):
        raise ValueError(
            f"Error when checking model {role}: the model takes {len(names)} array(s), and was given {len(arrays)}."
        )
    return [as_array(array) for array in arrays]


def fitted_to_input(array: Any, name: str, expected: tf.TensorShape) -> Any:
    """`array`, if it has the shape of the input apart from the batch's size."""
    shape = shape_of(array)
    if expected.ndims == 1 and shape[1:] == (1,):
        return array[:, 0]
    if expected.ndims is not None and len(shape) != expected.ndims:
        raise ValueError(
            f"Error when checking input: {name} has rank {expected.ndims}, which an array of shape {shape} does "
            "not fit."
        )
    if not expected[1:].is_compatible_with(shape[1:]):
        raise ValueError(
            f"Error when checking input: {name} takes samples of shape {tuple(expected[1:].as_list())}, and those "
            f"given have shape {shape[1:]}."
        )
    return array


def check_target(target: Any, output: Output, expected: tf.TensorShape) -> None:
    """Catch the targets that a stock loss would broadcast against the predictions."""
    shape = shape_of(target)
    if output.has_loss(losses.categorical_crossentropy) and shape[-1] == 1:
        raise ValueError(
            f"`categorical_crossentropy` needs a column for each class, but the targets have shape {shape}. "
            "Convert them with `to_categorical`, or switch to `sparse_categorical_crossentropy`."
        )
    if expected.ndims is None or not any(map(output.has_loss, _ELEMENTWISE_LOSSES)):
        return
    if any(wanted not in (None, size) for size, wanted in zip(shape[1:], expected.as_list()[1:])):
        raise ValueError(
            f"The loss `{output.loss and output.loss.name}` needs targets shaped like the output, "
            f"{tuple(expected.as_list())}, but theirs is {shape}."
        )


def weights_in_order(weights: Any, names: Sequence[str], argument: str) -> list[Any]:
    """`sample_weight` or `class_weight` for each output, with None where there are none."""
    if weights is None or (isinstance(weights, (list, tuple)) and not weights):
        return [None] * len(names)
    if isinstance(weights, Mapping) and (len(names) > 1 or any(isinstance(key, str) for key in weights)):
        if unknown := [key for key in weights if key not in names]:
            raise ValueError(f"Unknown entries in {argument} dictionary: {unknown}. Only expected the keys {names}")
        return [weights.get(name) for name in names]
    is_listed = isinstance(weights, (list, tuple))
    if len(names) == 1:
        return list(weights) if is_listed and len(weights) == 1 and not np.isscalar(weights[0]) else [weights]
    if not is_listed:
        raise TypeError(f"Give `{argument}` as a list or a dict, since the model has several outputs.")
    if len(weights) != len(names):
        raise ValueError(f"Provided `{argument}` was a list of {len(weights)}, but the model has {len(names)} outputs.")
    return list(weights)


def standardize_sample_weights(sample_weight: Any, output_names: Sequence[str]) -> list[Any]:
    """The sample weights of each output, with None where there are none."""
    return weights_in_order(sample_weight, output_names, "sample_weight")


def _weights_of_classes(target: Any, class_weight: Mapping[int, float]) -> np.ndarray:
    if len(target.shape) > 2:
        raise ValueError("`class_weight` works only on targets of rank 1 or 2.")
    target = np.asarray(target.toarray() if hasattr(target, "toarray") else target)
    classes = target.argmax(1) if target.ndim == 2 and target.shape[1] > 1 else target.reshape(-1)
    present, places = np.unique(classes, return_inverse=True)
    if missing := [each for each in present.tolist() if each not in class_weight]:
        raise ValueError(f"`class_weight` has no entry for the classes {missing}, which occur in the targets.")
    return np.array([class_weight[each] for each in present.tolist()])[places]


def standardize_weights(
    y: Any, sample_weight: Any = None, class_weight: Any = None, sample_weight_mode: str | None = None
) -> np.ndarray | None:
    """The product of one output's sample weights and the weights of its targets' classes, or None without either."""
    if sample_weight_mode not in (None, "temporal", "samplewise"):
        raise ValueError(f"Unknown sample_weight_mode {sample_weight_mode}: choose None or 'temporal'.")
    is_temporal = sample_weight_mode == "temporal"
    if is_temporal and len(y.shape) < 3:
        raise ValueError(f"Timestep-wise sample weighting needs targets with a time dimension, not of shape {y.shape}.")
    if sample_weight is not None:
        sample_weight = np.asarray(sample_weight)
        if sample_weight.ndim != (2 if is_temporal else 1):
            raise ValueError(
                f"Found a sample_weight array with shape {sample_weight.shape}. It should be 1D, or 2D if the model "
                'was compiled with sample_weight_mode="temporal".'
            )
        if tuple(y.shape[: sample_weight.ndim]) != sample_weight.shape:
            raise ValueError(
                f"`sample_weight` of shape {sample_weight.shape} does not broadcast to targets of shape {y.shape}."
            )
    if not isinstance(class_weight, Mapping):
        if class_weight is not None and not isinstance(class_weight, str):
            warnings.warn("As in TensorFlow, a `class_weight` that is not a dictionary is ignored.", stacklevel=2)
        return sample_weight
    by_class = _weights_of_classes(y, class_weight)
    return by_class if sample_weight is None else by_class * sample_weight


def check_lengths(inputs: Sequence[Any], targets: Sequence[Any]) -> None:
    """All arrays must hold the same number of samples."""
    input_counts, target_counts = ({shape_of(array)[0] for array in arrays} for arrays in (inputs, targets))
    for label, counts in (("input arrays (x)", input_counts), ("target arrays (y)", target_counts)):
        if len(counts) > 1:
            raise ValueError(f"The {label} differ in how many samples they hold: {sorted(counts)}.")
    if input_counts and target_counts and input_counts != target_counts:
        raise ValueError(
            f"The inputs hold {input_counts.pop()} samples and the targets {target_counts.pop()}. The two counts "
            "have to be equal."
        )

"""What the `overridable` functions do when an argument is ragged."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from eddyflow.api.array import arrays as dense
from eddyflow.api.framework.wrapping import either
from eddyflow.api.ragged import arrays, reductions
from eddyflow.api.ragged.broadcasting import elementwise
from eddyflow.api.ragged.tensor import as_ragged_or_dense, is_ragged
from eddyflow.graph import name_scope
from eddyflow.ops import constant, raw

# Functions that work on each element alone, and the parameters that hold the elements.
_ELEMENTWISE = {
    **dict.fromkeys(["abs", "cast", "conj", "dropout", "log_sigmoid", "round"], ["x"]),
    **dict.fromkeys(["angle", "identity", "imag", "real"], ["input"]),
    **dict.fromkeys(["check_numerics", "ones_like", "zeros_like"], ["tensor"]),
    **dict.fromkeys(["div", "div_no_nan", "floordiv", "multiply_no_nan", "truediv"], ["x", "y"]),
    "clip_by_value": ["t", "clip_value_min", "clip_value_max"],
    "complex": ["real", "imag"],
    "embedding_lookup": ["ids"],
    "leaky_relu": ["features"],
    "one_hot": ["indices"],
    "saturate_cast": ["value"],
}
_OF_A_LIST = {"add_n", "string_join"}
# Arguments that speak of the dense axes, and would mean something else for flat values.
_REFUSED = {"dropout": ("noise_shape", (None,)), "one_hot": ("axis", (None, -1))}


def _gather(given: Any) -> Any:
    if given.batch_dims or given.axis not in (None, 0):
        raise NotImplementedError("A ragged gather goes along the first axis. Use tf.batch_gather within rows.")
    return arrays.gather(given.params, given.indices)


def _boolean_mask(given: Any) -> Any:
    if given.axis:
        raise NotImplementedError("A mask for a ragged tensor must start at its first axis")
    return arrays.flattened_mask(given.tensor, given.mask)


def _where(select: Callable[..., Any], given: Any) -> Any:
    if (given.x is None) != (given.y is None):
        raise ValueError("Give `x` and `y` together, or leave both out.")
    return arrays.true_places(given.condition) if given.x is None else select(given.condition, given.x, given.y)


def _rank(given: Any) -> Any:
    x = given.input
    return x.ragged_rank + raw.Rank(x.flat_values) if x.shape.ndims is None else constant(x.shape.ndims)


def _axis_and_keep(given: Any) -> tuple[Any, bool]:
    axis = either("axis", given.axis, "reduction_indices", given.reduction_indices)
    return axis, bool(either("keepdims", given.keepdims, "keep_dims", given.keep_dims))


def _segments(kind: str, given: Any) -> Any:
    return reductions.segments(kind, given.data, given.segment_ids, given.num_segments)


# Each takes the arguments as the attributes of one object.
_VERSIONS: dict[str, Callable[[Any], Any]] = {
    "_reduce": lambda given: reductions.reduce(given.op_type, given.input_tensor, *_axis_and_keep(given)),
    "batch_gather": lambda given: arrays.batch_gather(given.params, given.indices),
    "boolean_mask": _boolean_mask,
    "concat": lambda given: arrays.concat(given.values, given.axis),
    "expand_dims": lambda given: arrays.expand_dims(given.input, either("axis", given.axis, "dim", given.dim)),
    "gather": _gather,
    "rank": _rank,
    "reduce_join": lambda given: reductions.join(given.inputs, *_axis_and_keep(given), given.separator),
    "reverse": lambda given: arrays.reverse(given.tensor, given.axis),
    "size": lambda given: dense.size(given.input.flat_values, out_type=given.out_type),
    "stack": lambda given: arrays.stack(given.values, given.axis),
    "tile": lambda given: arrays.tile(given.input, given.multiples),
    "unsorted_segment_max": partial(_segments, "Max"),
    "unsorted_segment_mean": partial(_segments, "Mean"),
    "unsorted_segment_min": partial(_segments, "Min"),
    "unsorted_segment_prod": partial(_segments, "Prod"),
    "unsorted_segment_sqrt_n": partial(_segments, "SqrtN"),
    "unsorted_segment_sum": partial(_segments, "Sum"),
    "where": partial(_where, arrays.select),
    "where_v2": partial(_where, raw.SelectV2),
}


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = {key: as_ragged_or_dense(value) if is_ragged(value) else value for key, value in bound.arguments.items()}
    name = function.__name__
    if name in _REFUSED and given[_REFUSED[name][0]] not in _REFUSED[name][1]:
        raise NotImplementedError(f"{name} of a ragged tensor does not take {_REFUSED[name][0]}")
    if name in _OF_A_LIST:
        return elementwise(lambda *flat: function(**{**given, "inputs": list(flat)}), list(given["inputs"]))
    if name in _ELEMENTWISE:
        keys = _ELEMENTWISE[name]
        if not any(is_ragged(given[key]) for key in keys):
            raise TypeError(f"Only {' and '.join(keys)} may be ragged in {name}")
        return elementwise(lambda *flat: function(**{**given, **dict(zip(keys, flat))}), [given[key] for key in keys])
    with name_scope(given.get("name"), "Ragged", []):
        return _VERSIONS[name](SimpleNamespace(**given))

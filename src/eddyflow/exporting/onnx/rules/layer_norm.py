"""Finding layer normalisation, which TensorFlow 1 programs write out of means and products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, emit


@dataclass
class _Moments:
    """Of `x` over its axes from `axis` on."""

    x: Array
    mean: Array
    axis: int
    epsilon: float


def _operands(value: Array, op_type: str) -> list[Array]:
    """The inputs of the node that makes the value, if it is of that type."""
    return cast(list[Array], value.node.inputs) if value.node is not None and value.node.op_type == op_type else []


def _either_order(value: Array, op_type: str) -> Iterator[tuple[Array, Array]]:
    if operands := _operands(value, op_type):
        yield operands[0], operands[1]
        yield operands[1], operands[0]


def _mean_of_last_axes(value: Array) -> tuple[Array, int] | None:
    operands = _operands(value, "ReduceMean")
    if not operands or operands[0].ndim != value.ndim:
        return None
    axes = operands[1].const.tolist()  # type: ignore[union-attr]
    return (operands[0], axes[0]) if axes == list(range(axes[0], value.ndim)) else None


def _is_difference(value: Array, a: Array, b: Array) -> bool:
    return list(map(id, _operands(value, "Sub"))) == [id(a), id(b)]


def _deviation(value: Array) -> _Moments | None:
    """The parts of `sqrt(mean((x - mean(x)) ** 2) + epsilon)`."""
    for total in _operands(value, "Sqrt"):
        for variance, epsilon in _either_order(total, "Add"):
            if epsilon.const is None or epsilon.dims or (found := _mean_of_last_axes(variance)) is None:
                continue
            factors = _operands(found[0], "Mul")
            if not factors or factors[0] is not factors[1] or not (terms := _operands(factors[0], "Sub")):
                continue
            centre = _mean_of_last_axes(terms[1])
            if centre is not None and centre[0] is terms[0] and centre[1] == found[1]:
                return _Moments(terms[0], terms[1], found[1], float(epsilon.const))
    return None


def _inverse_deviation(value: Array) -> _Moments | None:
    return next(map(_deviation, _operands(value, "Reciprocal")), None)


def _centred_form(value: Array) -> _Moments | None:
    """`(x - mean) / deviation`, or the same with a reciprocal."""
    candidates = [(a, _inverse_deviation(b)) for a, b in _either_order(value, "Mul")]
    if operands := _operands(value, "Div"):
        candidates.append((operands[0], _deviation(operands[1])))
    return next((each for a, each in candidates if each and _is_difference(a, each.x, each.mean)), None)


def _folded_form(value: Array) -> tuple[_Moments, Array, Array] | None:
    """`x * gain + (shift - mean * gain)` with `gain = scale / deviation`, as `nn.batch_normalization` writes it."""
    for scaled, rest in _either_order(value, "Add"):
        terms = _operands(rest, "Sub")
        for x, gain in _either_order(scaled, "Mul") if terms else ():
            for inverse, scale in _either_order(gain, "Mul"):
                moments = _inverse_deviation(inverse)
                factors = set(map(id, _operands(terms[1], "Mul")))
                if moments is not None and moments.x is x and factors == {id(moments.mean), id(gain)}:
                    return moments, scale, terms[0]
    return None


def _node(moments: _Moments, *parameters: Array) -> Array:
    x = moments.x
    return emit("LayerNormalization", [x, *parameters], x.dtype, x.dims, axis=moments.axis, epsilon=moments.epsilon)


def as_layer_norm(value: Array) -> Array:
    """One LayerNormalization in place of the value, if that is what it is."""
    if (folded := _folded_form(value)) is not None:
        moments, scale, shift = folded
        if scale.dims == shift.dims == value.dims[moments.axis :] and None not in scale.dims:
            return _node(moments, scale, shift)
    centred = _centred_form(value)
    if centred is not None and None not in value.dims[centred.axis :]:
        return _node(centred, xp.full(value.shape[centred.axis :], 1, value.dtype))
    return value

"""Limiting values and norms, mostly of gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.framework.wrapping import either
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.graph import Tensor, name_scope, shapes
from eddyflow.ops import IndexedSlices, cast, convert, raw
from eddyflow.ops.overrides import overridable


def _values(t: Any, name: str = "t") -> Tensor:
    return convert(t.values if isinstance(t, IndexedSlices) else t, name=name)


def _like(t: Any, values: Tensor) -> Any:
    return IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values


def _check_sequence(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError("t_list should be a sequence")
    return list(t_list)


@overridable
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each element of `t` brought within the two limits."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values(t)
        clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=scope)
        shapes.merge(values.dims, clipped.dims)  # The bounds may not broadcast the values to a larger shape.
        return _like(t, clipped)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """`t` scaled down, if need be, so that its L2 norm over `axes` is at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values(t)
        squares = reduce_sum(values * values, axes, keepdims=True)
        positive = squares > 0  # The root of zero has no finite gradient.
        norm = raw.SelectV2(positive, raw.Sqrt(raw.SelectV2(positive, squares, 1)), squares)
        scaled = values * clip_norm
        shapes.merge(values.dims, scaled.dims)
        return _like(t, raw.Identity(scaled / raw.Maximum(norm, clip_norm), name=scope))


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """`t` scaled down, if need be, so that its L2 norm divided by its size is at most `clip_norm`."""
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert(t, name="t")
        inverse = raw.Rsqrt(reduce_sum(t * t)) * cast(raw.Size(t), t.dtype)
        return raw.Identity(t * clip_norm * raw.Minimum(inverse, 1.0 / clip_norm), name=scope)


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """The L2 norm of all the elements of a list of tensors together."""
    t_list = _check_sequence(t_list)
    with name_scope(name, "global_norm", t_list):
        squares = [reduce_sum(raw.Square(_values(t, f"t_{i}"))) for i, t in enumerate(t_list) if t is not None]
        return raw.Sqrt(raw.AddN(squares) if squares else 0.0, name="global_norm")


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """The clipped tensors, and their norm before. A norm that is not finite turns them all to NaN."""
    t_list = _check_sequence(t_list)
    norm = global_norm(t_list, name) if use_norm is None else use_norm
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]):
        norm = convert(norm)
        scale = clip_norm * raw.Minimum(1.0 / norm, convert(1.0, norm.dtype) / clip_norm)
        scale = raw.SelectV2(raw.IsFinite(norm), scale, float("nan"))
        return [None if t is None else _like(t, _values(t, f"t_{i}") * scale) for i, t in enumerate(t_list)], norm


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """`x` divided by its L2 norm along `axis`. The squared norm counts as at least `epsilon`."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert(x, name="x")
        squares = reduce_sum(raw.Square(x), either("axis", axis, "dim", dim), keepdims=True)
        return raw.Mul(x, raw.Rsqrt(raw.Maximum(squares, epsilon)), name=scope)

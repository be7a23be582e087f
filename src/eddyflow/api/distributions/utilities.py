"""Functions that prepare the parameters of distributions, or summarise samples."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.linear_algebra import linalg
from eddyflow.api.numerical.reductions import reduce_max, reduce_sum
from eddyflow.api.numerical.sorting import sort
from eddyflow.graph import Tensor, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of


def softplus_inverse(x: Any, name: str | None = None) -> Tensor:
    """`log(exp(x) - 1)`, the value whose softplus is `x`."""
    with name_scope(name, "softplus_inverse", [x]):
        x = convert(x)
        return x + raw.Log(-raw.Expm1(-x))


def fill_triangular(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    """Triangular matrices from vectors of n (n + 1) / 2 entries, which are laid in a clockwise spiral."""
    with name_scope(name, "fill_triangular", [x]):
        x = convert(x, name="x")
        count = x.shape.with_rank_at_least(1).dimension(-1).value
        n: Any
        if count is None:  # The reshape below fails if the size is not triangular.
            n = cast(raw.Sqrt(cast(2 * shape_of(x)[-1], dtypes.float64)), dtypes.int32)
        elif count != (n := math.isqrt(2 * count)) * (n + 1) // 2:
            raise ValueError(f"The last size must be n (n + 1) / 2 for some n, but is {count}")
        halves = [x, raw.ReverseV2(x[..., n:], [-1])] if upper else [x[..., n:], raw.ReverseV2(x, [-1])]
        square = raw.Reshape(raw.ConcatV2(halves, -1), raw.ConcatV2([shape_of(x)[:-1], [n, n]], 0))
        return linalg.band_part(square, *((0, -1) if upper else (-1, 0)))


def fill_triangular_inverse(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    """The vectors from which `fill_triangular` makes the triangular matrices `x`."""
    with name_scope(name, "fill_triangular_inverse", [x]):
        x = convert(x, name="x")
        n = x.shape.with_rank_at_least(2).dimension(-1).value or shape_of(x)[-1]
        # The spiral starts with the one full row. Each later row of it is a short row and a reversed one, end to end.
        first, rest = (x[..., 0, :], x[..., 1:, :]) if upper else (raw.ReverseV2(x[..., -1, :], [-1]), x[..., :-1, :])
        joined = raw.Reshape(rest + raw.ReverseV2(rest, [-1, -2]), raw.ConcatV2([shape_of(x)[:-2], [n * (n - 1)]], 0))
        return raw.ConcatV2([first, joined[..., : n * (n - 1) // 2]], -1)


def tridiag(below: Any = None, diag: Any = None, above: Any = None, name: str | None = None) -> Tensor:
    """Matrices with the given diagonal, and the given entries just below and above it."""
    with name_scope(name, "tridiag", [below, diag, above]):
        parts = [] if diag is None else [linalg.diag(diag)]
        if below is not None:
            parts.append(_with_zero_ends(below)[..., :-1, 1:])
        if above is not None:
            parts.append(_with_zero_ends(above)[..., 1:, :-1])
        if not parts:
            raise ValueError("Give at least one of `below`, `diag` and `above`")
        return sum(parts[1:], parts[0])


def _with_zero_ends(entries: Any) -> Tensor:
    """Diagonal matrices of `entries` between two zeros."""
    entries = convert(entries)
    zero = raw.Fill(raw.ConcatV2([shape_of(entries)[:-1], [1]], 0), convert(0, entries.dtype))
    return linalg.diag(raw.ConcatV2([zero, entries, zero], -1))


def reduce_weighted_logsumexp(
    logx: Any,
    w: Any = None,
    axis: Any = None,
    keep_dims: bool = False,
    return_sign: bool = False,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`log(abs(sum(w * exp(logx))))` without overflow, and if asked for, the sign of the sum."""
    with name_scope(name, "reduce_weighted_logsumexp", [logx, w]):
        logx = convert(logx, name="logx")
        w = convert(1 if w is None else w, logx.dtype, "w")
        logs = logx + raw.Log(abs(w))
        top = reduce_max(logs, axis, True)
        shift = raw.StopGradient(raw.SelectV2(raw.IsFinite(top), top, 0))
        total = reduce_sum(raw.Sign(w) * raw.Exp(logs - shift), axis, keep_dims)
        result = raw.Log(abs(total)) + reduce_sum(shift, axis, keep_dims)
        return (result, raw.Sign(total)) if return_sign else result


def log_cdf_laplace(x: Any, name: str = "log_cdf_laplace") -> Tensor:
    """The logarithm of the distribution function of the standard Laplace distribution."""
    with name_scope(name, None, [x]):
        x = convert(x, name="x")
        return raw.SelectV2(x < 0, x - math.log(2), raw.Log1p(-0.5 * raw.Exp(-raw.Maximum(x, 0))))


def matrix_diag_transform(matrix: Any, transform: Any = None, name: str | None = None) -> Tensor:
    """`matrix` with `transform` applied to its diagonal."""
    with name_scope(name, "matrix_diag_transform", [matrix]):
        return convert(matrix) if transform is None else linalg.set_diag(matrix, transform(linalg.diag_part(matrix)))


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """The element of `x` that lies `q` percent of the way up."""
    # Places are counted from the largest element down, which decides ties as TensorFlow does.
    rounding = {"lower": raw.Ceil, "higher": raw.Floor, "nearest": raw.Round}.get(interpolation or "nearest")
    if rounding is None:
        raise ValueError(f"interpolation must be 'lower', 'higher' or 'nearest', not {interpolation!r}")
    with name_scope(name, "percentile", [x, q]):
        x, q = convert(x, name="x"), cast(q, dtypes.float64)
        q.shape.assert_has_rank(0)
        if validate_args:
            with q.graph.control_dependencies([raw.Assert((q >= 0) & (q <= 100), ["q must lie in [0, 100]:", q])]):
                q = raw.Identity(q)
        if x.rank is None and (axis is not None or keep_dims):
            raise ValueError("A percentile along axes needs a tensor of known rank")
        given = range(x.rank or 0) if axis is None else [axis] if isinstance(axis, int) else axis
        axes = sorted(shapes.checked_axis(each, x.rank) for each in given)
        kept = [each for each in range(x.rank or 0) if each not in axes]
        rows = raw.Reshape(raw.Transpose(x, kept + axes) if kept else x, [shape_of(x)[i] for i in kept] + [-1])
        place = rounding(cast(shape_of(rows)[-1] - 1, dtypes.float64) * (1 - q / 100))
        result = raw.GatherV2(sort(rows, direction="DESCENDING"), cast(place, dtypes.int32), -1)
        for each in axes if keep_dims else ():
            result = raw.ExpandDims(result, each)
        return result

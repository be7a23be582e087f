"""Between floats and the small integers that stand for them in a quantized model."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import DType, Tensor, dtypes, shapes
from eddyflow.ops.build import cast, convert, raw
from eddyflow.ops.expansions import Attrs, expansion

_LAYOUT = "narrow_range: bool = False; axis: int = -1"
_HUGE = float(dtypes.float32.max)


def _levels(attrs: Attrs) -> tuple[float, float]:
    """The lowest and the highest integer."""
    dtype: DType = attrs["T"]
    if not dtype.is_quantized:
        raise TypeError(f"Expected a quantized type, not {dtype.name}")
    if attrs["mode"] not in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        raise ValueError(f"mode must be 'MIN_COMBINED', 'MIN_FIRST' or 'SCALED', not '{attrs['mode']}'")
    narrowed = attrs["narrow_range"] and attrs["mode"] == "SCALED"
    return float(dtype.min + 1 if narrowed else dtype.min), float(dtype.max)


def _along(limit: Tensor, axis: int, x: Tensor) -> Tensor:
    """A limit for the whole of `x` (axis -1), or one for each index along `axis`, shaped to broadcast."""
    if axis == -1:
        return raw.Reshape(limit, [])
    if x.rank is None:
        raise ValueError("A range for each index of an axis needs an input of known rank")
    return raw.Reshape(limit, [-1] + [1] * (x.rank - 1 - shapes.checked_axis(axis, x.rank)))


def _rounded(x: Tensor, mode: str = "HALF_AWAY_FROM_ZERO") -> Tensor:
    if mode == "HALF_TO_EVEN":
        return raw.Rint(x)
    if mode == "HALF_UP":
        return raw.Floor(x + 0.5)
    if mode != "HALF_AWAY_FROM_ZERO":
        raise ValueError(f"'{mode}' is not a rounding mode")
    return raw.Sign(x) * raw.Floor(raw.Abs(x) + 0.5)


def _clipped(x: Tensor, low: Any, high: Any) -> Tensor:
    return raw.Maximum(raw.Minimum(x, high), low)


def _scale_to_fit(low: Tensor, high: Tensor, lowest: Any, highest: Any) -> Tensor:
    """The largest factor that keeps the range within the levels, with zero at zero."""
    sides = [raw.SelectV2(end * level > 0, level / end, _HUGE) for end, level in ((low, lowest), (high, highest))]
    return raw.Minimum(*sides)


@expansion(
    "Dequantize",
    "input: T, min_range: float32, max_range: float32 -> output: dtype",
    f"mode: string = 'MIN_COMBINED'; {_LAYOUT}; dtype: floating = float32",
)
def _dequantize(attrs: Attrs, codes: Tensor, low: Tensor, high: Tensor) -> Tensor:
    (lowest, highest), x = _levels(attrs), cast(codes, dtypes.float32)
    low, high = _along(low, attrs["axis"], x), _along(high, attrs["axis"], x)
    if attrs["mode"] == "SCALED":
        step = high / highest if attrs["T"].min == 0 else raw.Maximum(low / lowest, high / highest)
        return cast(x * step, attrs["dtype"])
    step = (high - low) / (highest - lowest)
    if attrs["mode"] == "MIN_FIRST":  # The range is shifted so that zero is one of the levels.
        low = raw.SelectV2(raw.Equal(step, 0), low, _rounded(low / step) * step)
    return cast((x - lowest) * step + low, attrs["dtype"])


@expansion(
    "QuantizeV2",
    "input: float32, min_range: float32, max_range: float32 -> output: T, output_min: float32, output_max: float32",
    f"mode: string = 'MIN_COMBINED'; round_mode: string = 'HALF_AWAY_FROM_ZERO'; {_LAYOUT};"
    "ensure_minimum_range: float = 0.01",
)
def _quantize(attrs: Attrs, x: Tensor, low: Tensor, high: Tensor) -> Any:
    (lowest, highest), axis = _levels(attrs), attrs["axis"]
    if attrs["round_mode"] != "HALF_AWAY_FROM_ZERO" and attrs["mode"] != "SCALED":
        raise ValueError(f"The rounding mode '{attrs['round_mode']}' needs the mode 'SCALED'")
    least_width = raw.Maximum(raw.Maximum(raw.Abs(low), raw.Abs(high)), 1) * attrs["ensure_minimum_range"]
    with x.graph.control_dependencies(
        [raw.Assert(raw.All(raw.Reshape(low <= high, [-1]), [0]), ["min_range must not be larger than max_range"])]
    ):
        low = raw.Minimum(low, 0)
    high = raw.Maximum(raw.Maximum(high, low + least_width), 0)
    if attrs["mode"] == "SCALED":
        scale = _scale_to_fit(low, high, lowest, highest)
        low, high = lowest / scale, highest / scale
        codes = _rounded(x * _along(scale, axis, x), attrs["round_mode"])
    else:
        scale, bottom = _along((highest - lowest) / (high - low), axis, x), _along(low, axis, x)
        if attrs["mode"] == "MIN_FIRST":
            codes = _rounded(x * scale) - _rounded(bottom * scale) + lowest
        else:
            codes = _rounded((x - bottom) * scale + lowest)
    # float32 cannot hold the ends of a 32-bit range.
    return cast(_clipped(cast(codes, dtypes.float64), lowest, highest), attrs["T"]), low, high


def _round_trip(attrs: Attrs, x: Tensor, low: Tensor, high: Tensor, bits: Any) -> Tensor:
    """`x` rounded to what `bits` bits can hold."""
    axis = attrs.get("axis", -1)
    if attrs["range_given"]:
        low, high = _along(low, axis, x), _along(high, axis, x)
    else:
        axes = raw.Range(0, raw.Rank(x), 1)
        others = raw.ListDiff(axes, [axis])[0] if axis != -1 else axes
        low, high = raw.Min(x, others, keep_dims=True), raw.Max(x, others, keep_dims=True)
    count = 2 ** cast(bits, x.dtype)
    lowest, highest = 0 * count, count - 1
    if attrs["signed_input"]:
        lowest, highest = (1 - count / 2 if attrs.get("narrow_range") else -count / 2), count / 2 - 1
    scale = _scale_to_fit(low, high, lowest, highest)
    rounded = _rounded(
        _clipped(x * scale, lowest, highest) if attrs["range_given"] else x * scale,
        attrs.get("round_mode", "HALF_TO_EVEN"),
    )
    return raw.StopGradient(rounded / scale)


def _straight_through(value: Tensor, x: Tensor) -> Tensor:
    """`value`, with the gradient that `x` would have in its place."""
    finite = raw.SelectV2(raw.IsFinite(x), x, 0)
    return value + (finite - raw.StopGradient(finite))


_RANGED = "input: T, input_min: T, input_max: T -> output: T"
_BITS = "T: floating; signed_input: bool = True; num_bits: int = 8; range_given: bool = False"
_ROUNDING = f"{_BITS}; round_mode: string = 'HALF_TO_EVEN'; {_LAYOUT}"


@expansion("QuantizeAndDequantize", "input: T -> output: T", f"{_BITS}; input_min: float = 0.0; input_max: float = 0.0")
def _with_fixed_range(attrs: Attrs, x: Tensor) -> Tensor:
    return _with_range(attrs, x, convert(attrs["input_min"], x.dtype), convert(attrs["input_max"], x.dtype))


@expansion("QuantizeAndDequantizeV2", _RANGED, _ROUNDING)
def _with_range(attrs: Attrs, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return _with_bits(attrs, x, low, high, attrs["num_bits"])


@expansion(
    "QuantizeAndDequantizeV3",
    "input: T, input_min: T, input_max: T, num_bits: int32 -> output: T",
    f"T: floating; signed_input: bool = True; range_given: bool = True; {_LAYOUT}",
)
def _with_bits(attrs: Attrs, x: Tensor, low: Tensor, high: Tensor, bits: Any) -> Tensor:
    return _straight_through(_round_trip(attrs, x, low, high, bits), x)


@expansion("QuantizeAndDequantizeV4", _RANGED, _ROUNDING)
def _with_clipped_gradient(attrs: Attrs, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Only values within the range get a gradient."""
    limits = [raw.StopGradient(_along(limit, attrs["axis"], x)) for limit in (low, high)]
    return _straight_through(_round_trip(attrs, x, low, high, attrs["num_bits"]), _clipped(x, *limits))

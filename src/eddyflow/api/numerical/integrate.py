"""Solvers for ordinary differential equations, as loops that can be differentiated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eddyflow.api.control_flow.checks import Assert
from eddyflow.api.control_flow.functional import scan
from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.numerical.math import abs
from eddyflow.api.numerical.reductions import reduce_all, reduce_mean
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of

Slope = Callable[[Tensor, Tensor], Any]

# Butcher tableaus: the weights of the slopes so far for each further stage. The last row gives the result.
_MIDPOINT = [[1 / 2], [0, 1]]
_RK4 = [[1 / 2], [0, 1 / 2], [0, 0, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]]
_DORMAND_PRINCE = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
# Shampine's (1986) weights for that method's embedded fourth-order result, and for the middle of a step.
_LOWER_ORDER = [1951 / 21600, 0, 22642 / 50085, 451 / 720, -12231 / 42400, 649 / 6300, 1 / 60]
_MIDDLE = [
    6025192743 / 60171106304,
    0,
    51252292925 / 130801643196,
    -2691868925 / 90256659456,
    187940372067 / 3189068634112,
    -1776094331 / 39487288512,
    11237099 / 470086768,
]
_ERROR = [low - high for low, high in zip(_LOWER_ORDER, [*_DORMAND_PRINCE[-1], 0])]
_OPTIONS = {"first_step": 1.0, "safety": 0.9, "ifactor": 10.0, "dfactor": 0.2, "max_num_steps": 1000}


def _change(weights: Sequence[float], slopes: Sequence[Tensor], dt: Tensor) -> Tensor:
    return cast(dt, slopes[0].dtype) * raw.AddN([weight * slope for weight, slope in zip(weights, slopes) if weight])


def _step(func: Slope, tableau: Any, y: Tensor, slope: Any, t: Tensor, dt: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The state after `dt`, and the slopes of the stages. The one at the end costs nothing unless it is used."""
    slopes = [convert(slope, y.dtype)]
    for weights in tableau:
        state = y + _change(weights, slopes, dt)
        slopes.append(convert(func(state, t + sum(weights) * dt), y.dtype))
    return state, slopes


def _checked(y0: Any, t: Any) -> tuple[Tensor, Tensor]:
    y0, t = convert(y0, name="y0"), convert(t, name="t", preferred_dtype=dtypes.float64)
    if y0.dtype.kind not in "fc" or not t.dtype.is_floating:
        raise TypeError(f"y0 and t must be floating point, but are {y0.dtype.name} and {t.dtype.name}")
    with t.graph.control_dependencies([Assert(reduce_all(t[1:] > t[:-1]), ["t must be monotonic increasing"])]):
        return y0, raw.Identity(t)


def odeint_fixed(func: Slope, y0: Any, t: Any, dt: Any = None, method: str = "rk4", name: str | None = None) -> Tensor:
    """`y` at each time in `t`, by equal steps of at most `dt`, or by one step per interval."""
    if method not in ("midpoint", "rk4"):
        raise ValueError(f"method not supported: {method}")
    tableau = _RK4 if method == "rk4" else _MIDPOINT
    with name_scope(name, "odeint_fixed", [y0, t, dt]):
        y0, t = _checked(y0, t)
        spans = t[1:] - t[:-1]
        sizes = (
            spans
            if dt is None
            else raw.BroadcastTo(cast(convert(dt, preferred_dtype=t.dtype), t.dtype), shape_of(spans))
        )

        def cross(y: Tensor, interval: Any) -> Tensor:
            start, span, longest = interval
            count = raw.Ceil(span / longest)

            def advance(i: Tensor, y: Tensor) -> Any:
                now = start + i * span / count
                return i + 1, _step(func, tableau, y, func(y, now), now, span / count)[0]

            return while_loop(lambda i, _y: i < count, advance, (convert(0, t.dtype), y))[1]

        with t.graph.control_dependencies([Assert(reduce_all(sizes > 0), ["dt must be positive"])]):
            return raw.ConcatV2([y0[None], scan(cross, (t[:-1], spans, raw.Identity(sizes)), y0)], 0)


class _Progress(NamedTuple):
    """The last accepted step, from `start` to `end`, and the size to try next."""

    start: Tensor
    end: Tensor
    dt: Tensor
    y_start: Tensor
    y_middle: Tensor
    y_end: Tensor
    slope_start: Tensor
    slope_end: Tensor

    def at(self, t: Tensor) -> Tensor:
        """The quartic through the step's three states and two slopes."""
        span, x = (cast(each, self.y_end.dtype) for each in (self.end - self.start, t - self.start))
        x, first, last = x / span, span * self.slope_start, span * self.slope_end
        rise, half_rise = self.y_end - self.y_start, self.y_middle - self.y_start
        square = last - 4 * first - 5 * rise + 16 * half_rise
        cube = 5 * first - 3 * last + 14 * rise - 32 * half_rise
        fourth = 2 * (last - first) - 8 * rise + 16 * half_rise
        return self.y_start + x * (first + x * (square + x * (cube + x * fourth)))


def _attempt(func: Slope, done: _Progress, rtol: Any, atol: Any, options: dict[str, Any]) -> tuple[_Progress, Tensor]:
    """Try one step, and keep it if its error, which is also returned, is within the tolerance."""
    y, t, dt = done.y_end, done.end, done.dt
    after, slopes = _step(func, _DORMAND_PRINCE, y, done.slope_end, t, dt)
    allowed = atol + rtol * raw.Maximum(abs(y), abs(after))
    error = raw.StopGradient(raw.Sqrt(reduce_mean(raw.Square(abs(_change(_ERROR, slopes, dt)) / allowed))))
    error = cast(error, t.dtype)
    growth = raw.ClipByValue(options["safety"] * error**-0.2, options["dfactor"], options["ifactor"])
    taken = _Progress(t, t + dt, dt, y, y + _change(_MIDDLE, slopes, dt), after, slopes[0], slopes[-1])
    kept = _Progress(*(raw.Select(error <= 1, new, old) for new, old in zip(taken, done)))
    return kept._replace(dt=dt * growth), error


def odeint(
    func: Slope,
    y0: Any,
    t: Any,
    rtol: Any = 1e-6,
    atol: Any = 1e-12,
    method: str | None = None,
    options: dict[str, Any] | None = None,
    full_output: bool = False,
    name: str | None = None,
) -> Any:
    """`y` at each time in `t`, where `dy/dt = func(y, t)`, by the adaptive method of Dormand and Prince."""
    if method not in (None, "dopri5") or (options and method is None):
        raise ValueError(f"The method must be 'dopri5', which options need to be named, but is {method!r}")
    if unknown := set(options or ()) - set(_OPTIONS):
        raise TypeError(f"Unknown options: {sorted(unknown)}")
    settings = {**_OPTIONS, **(options or {})}
    with name_scope(name, "odeint", [y0, t]):
        y0, t = _checked(y0, t)

        def reach(i: Tensor, done: _Progress, states: Any, log: Any) -> Any:
            def attempt(count: Tensor, done: _Progress, log: Any) -> Any:
                checks = [
                    Assert(count < settings["max_num_steps"], ["max_num_steps exceeded"]),
                    Assert(done.end + done.dt > done.end, ["underflow in dt", done.dt]),
                    Assert(reduce_all(raw.IsFinite(abs(done.y_end))), ["non-finite values in state y"]),
                ]
                with t.graph.control_dependencies(checks):
                    tried, error = _attempt(func, done, rtol, atol, settings)
                    return count + 1, tried, log.write(log.size(), [done.end + done.dt, error])

            _, done, log = while_loop(lambda _count, done, _log: done.end < t[i], attempt, (0, done, log))
            return i + 1, done, states.write(i, done.at(t[i])), log

        count, slope = shape_of(t)[0], convert(func(y0, t[0]), y0.dtype)
        start = _Progress(t[0], t[0], convert(settings["first_step"], t.dtype), y0, y0, y0, slope, slope)
        arrays = (
            TensorArray(y0.dtype, count).write(0, y0),
            TensorArray(t.dtype, 0, dynamic_size=True, element_shape=[2]),
        )
        _, _, states, log = while_loop(lambda i, *_rest: i < count, reach, (1, start, *arrays))
        result = states.stack()
        result.set_shape(t.shape + y0.shape)
        if not full_output:
            return result
        attempts = log.stack()
        return result, {
            "num_func_evals": 6 * log.size() + 1,
            "integrate_points": attempts[:, 0],
            "error_ratio": attempts[:, 1],
        }

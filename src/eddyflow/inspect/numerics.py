"""`eddyflow run --check-numerics`: stopping at the first op that makes a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eddyflow.graph import Tensor, Value, errors
from eddyflow.inspect.targets import short_name, type_text
from eddyflow.ops.core.list_value import ListValue
from eddyflow.plan import Apply, Step
from eddyflow.runtime.interpreter import Interpreter
from eddyflow.runtime.watching import Watcher

_MAX_SHOWN = 6  # Elements of an input, and inputs of an op.
_ADVICE = {
    "Log": "Keep the argument above zero, as with tf.maximum(x, 1e-12), or use a fused op such as tf.nn.log_softmax.",
    "Sqrt": "Its value needs x >= 0, and its gradient x > 0: add a small constant to the argument.",
    "Rsqrt": "Add a small constant to the argument.",
    "Exp": "Subtract the maximum first, or use tf.reduce_logsumexp or tf.nn.softplus.",
    "RealDiv": "Add a small constant to the divisor, or use tf.div_no_nan.",
}


class NumericsCheck(Watcher):
    def opened(self, engine: Any) -> None:
        # Native code fuses ops, so that most of their values never exist.
        engine.mode, engine.interpreter = "interpret", _Checking


class _Checking(Interpreter):
    """An op that only hands on an infinity, such as a mask's, has not made one."""

    def run(self, releases: dict[Step, list[int]]) -> list[Value]:
        for slot in self.plan.feeds:
            if _holds(self.values[slot], np.isnan):
                place = _at(_first(np.isnan(self.values[slot])))
                raise errors.InvalidArgumentError.of(f"The fed value holds nan{place}.", self.plan.tensors[slot].op)
        return super().run(releases)

    def apply(self, step: Apply) -> None:
        super().apply(step)
        inputs = [self.values[slot] for slot in step.inputs]
        for output in (self.values[slot] for slot in step.outputs):
            if _is_real(output) and not np.isfinite(output).all():
                for test, excuse in ((np.isnan, np.isnan), (np.isinf, lambda x: ~np.isfinite(x))):
                    if test(output).any() and not any(_holds(value, excuse) for value in inputs):
                        raise errors.InvalidArgumentError.of(self._message(step, output, test(output)))

    def _message(self, step: Apply, output: Value, bad: Value) -> str:
        op, place = step.op, _first(bad)
        share = f" ({np.count_nonzero(bad):,} of {bad.size:,} elements)" if bad.size > 1 else ""
        lines = [f"{op.type} made {output[place]}{_at(place)}{share}. Its inputs were:"]
        inputs = step.inputs[1:] if op.definition.has_state else step.inputs
        lines += [
            f"    {_described(self.plan.tensors[slot], self.values[slot], place, output.shape)}"
            for slot in inputs[:_MAX_SHOWN]
            if slot
        ]
        if advice := _ADVICE.get((op.gradient_of or op).type):
            lines.append(f"  {advice}")
        return "\n".join(lines)


def _is_real(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def _arrays(value: Value) -> Iterator[Value]:
    if isinstance(value, ListValue):
        for item in value.items().values():
            yield from _arrays(item)
    elif _is_real(value):
        yield value


def _holds(value: Value, test: Callable[[Value], Value]) -> bool:
    return any(test(array).any() for array in _arrays(value))


def _first(mask: Value) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def _at(place: tuple[int, ...]) -> str:
    return f" at {list(place)}" if place else ""


def _described(tensor: Tensor, value: Value, place: tuple[int, ...], shape: tuple[int, ...]) -> str:
    if not isinstance(value, np.ndarray):
        return f"{short_name(tensor)}: {type_text(tensor)}"
    text = f"{short_name(tensor)}: {type_text(tensor, value.shape)}"
    if value.size <= _MAX_SHOWN:
        return f"{text} = {' '.join(str(value).split())}"
    if value.shape == shape:
        text += f", {value[place]!s}{_at(place)}"
    return f"{text}, from {value.min()!s} to {value.max()!s}" if value.dtype.kind in "iuf" else text

"""`tf.keras.utils.Progbar`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

Values = Iterable[tuple[str, Any]]


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}:{minutes:02}:{seconds:02}"
    return f"{minutes}:{seconds:02}" if minutes else f"{seconds}s"


def _pace(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.0f}s"
    return f"{seconds * 1e3:.0f}ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f}us"


class Progbar:
    """Shows progress towards `target`, with the running mean of each value, or the last of `stateful_metrics`.

    With `verbose=2` it prints only a line at the end.
    """

    def __init__(
        self,
        target: int | None,
        width: int = 30,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        self.target, self.width, self.verbose, self.interval = target, width, verbose, interval
        self.stateful_metrics, self.unit_name = set(stateful_metrics or ()), unit_name
        self._sums: dict[str, tuple[Any, float]] = {}
        self._seen_so_far = self._line_length = 0
        self._start, self._last_shown = time.monotonic(), float("-inf")

    def add(self, n: int, values: Values | None = None) -> None:
        """Advance by `n`."""
        self.update(self._seen_so_far + n, values)

    def update(self, current: int, values: Values | None = None) -> None:
        """Advance to `current`, with the values of the part since the last update."""
        weight = max(current - self._seen_so_far, 1)
        for name, value in values or ():
            total, count = (0, 0) if name in self.stateful_metrics else self._sums.get(name, (0, 0))
            self._sums[name] = total + value * weight, count + weight
        self._seen_so_far = current
        is_done = self.target is not None and current >= self.target
        if is_done or (self.verbose == 1 and time.monotonic() - self._last_shown >= self.interval):
            self._show(is_done)

    def finish(self, current: int, values: Values) -> None:
        """Print the last line, with these values as they are, whether or not the target was reached."""
        self._sums.update({name: (value, 1) for name, value in values})
        self._seen_so_far, self.target = current, self.target or current
        self._show(is_done=True)

    def _bar(self) -> str:
        current = self._seen_so_far
        if self.target is None:
            return f"{current:7}/Unknown"
        count = f"{current:{len(str(self.target))}}/{self.target}"
        filled = int(self.width * current / max(self.target, 1))
        arrow = "=" * filled if current >= self.target or not filled else "=" * (filled - 1) + ">"
        return f"{count} [{arrow.ljust(self.width, '.')}]" if self.verbose == 1 else count

    def _show(self, is_done: bool) -> None:
        if not self.verbose:
            return
        self._last_shown = time.monotonic()
        elapsed = self._last_shown - self._start
        each = elapsed / max(self._seen_so_far, 1)
        if self.verbose != 1:
            timing = f"{elapsed:.0f}s"
        elif is_done or self.target is None:
            timing = f"{elapsed:.0f}s {_pace(each)}/{self.unit_name}"
        else:
            timing = f"ETA: {_duration(each * (self.target - self._seen_so_far))}"
        means = {name: np.mean(total / count) for name, (total, count) in self._sums.items()}
        shown = [f"{name}: {mean:.4f}" if abs(mean) > 1e-3 else f"{name}: {mean:.4e}" for name, mean in means.items()]
        line = " - ".join([self._bar(), timing, *shown])
        sys.stdout.write(
            ("\r" if self.verbose == 1 else "") + line.ljust(self._line_length) + ("\n" if is_done else "")
        )
        sys.stdout.flush()
        self._line_length = len(line)

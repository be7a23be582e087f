"""`eddyflow run --profile`: where the time went, on the tiers that a plain run would use."""

from __future__ import annotations

import linecache
import resource
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from typing_extensions import override

from eddyflow.compiler.backends.cpu.runtime.profiler import Sampler
from eddyflow.graph import Loop, Operation, Value
from eddyflow.inspect.targets import counted
from eddyflow.plan import Step
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.interpreter import Interpreter
from eddyflow.runtime.watching import WatchedRunner, Watcher

INTERPRETED, NATIVE, HOST = TIERS = ("interpreted", "native", "host calls")
_MAX_ROWS, _MAX_PLACEMENTS = 15, 3


@dataclass
class _Runs:
    count: int = 0
    seconds: float = 0  # Without compiling.
    compiles: int = 0
    compiling: float = 0
    offloaded: WatchedRunner | None = None  # The latest, if the session has the XLA back end.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.runs: list[tuple[_Runs, float]] = []  # Those under way, and when each began.
        self.compile_began = 0.0


class Profile(Watcher):
    """Interpreted steps are timed. Native code is sampled, since a clock would cost more than many of its ops."""

    def __init__(self) -> None:
        self._began = perf_counter()
        self._runs: dict[str, _Runs] = defaultdict(_Runs)
        self._spent: dict[tuple[Operation, str], float] = defaultdict(float)
        self._thread = _Thread()
        self._sampler = Sampler.active = Sampler()

    def opened(self, engine: Any) -> None:
        engine.interpreter = partial(type("Timed", (_Timed, engine.interpreter), {}), self._spent)

    @override
    def started(self, runner: WatchedRunner, context: RunContext, feeds: list[Value]) -> None:
        self._thread.runs.append((self._runs[runner.title], perf_counter()))

    @override
    def finished(self, runner: WatchedRunner, context: RunContext) -> None:
        runs, began = self._thread.runs.pop()
        runs.count += 1
        if runner.offloaded is not None:
            runs.offloaded = runner
        runs.seconds += perf_counter() - began

    def compiling(self) -> None:
        self._thread.compile_began = perf_counter()

    def compiled(self) -> None:
        runs, took = self._thread.runs[-1][0], perf_counter() - self._thread.compile_began
        runs.compiles += 1
        runs.compiling += took
        runs.seconds -= took

    def report(self) -> str:
        """Stops the measuring."""
        Sampler.active = None
        for op, is_host, seconds in self._sampler.stop():
            self._spent[op, HOST if is_host else NATIVE] += seconds
        runs = sorted(self._runs.items(), key=lambda item: -item[1].seconds - item[1].compiling)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return "\n".join(
            [
                f"eddyflow profile: {_time(perf_counter() - self._began)} in all, "
                f"{_time(sum(each.seconds for _, each in runs))} in "
                f"{counted(sum(each.count for _, each in runs), 'run')}, "
                f"{_time(sum(each.compiling for _, each in runs))} in "
                f"{counted(sum(each.compiles for _, each in runs), 'compile')}. Peak memory {peak / 2**20:,.0f} MiB.",
                *_table(
                    ["time", "runs", "each", "compiling", "run"],
                    [
                        [
                            _time(each.seconds),
                            f"{each.count:,}",
                            _time(each.seconds / each.count),
                            _time(each.compiling),
                            name,
                        ]
                        for name, each in runs
                        if each.count
                    ],
                ),
                *self._totals("loop, with all inside it", _loops),
                *self._totals("line", _line),
                *(line for name, each in runs[:_MAX_PLACEMENTS] for line in _placement(name, each)),
            ]
        )

    def _totals(self, heading: str, labels: Callable[[Operation], Iterable[str]]) -> list[str]:
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for (op, tier), seconds in list(self._spent.items()):
            for label in labels(op):
                totals[label][tier] += seconds  # type: ignore[assignment]
        return _table(
            ["time", *TIERS, heading],
            [
                [_time(tiers.total()), *(_time(tiers[tier]) for tier in TIERS), label]
                for label, tiers in sorted(totals.items(), key=lambda item: -item[1].total())
            ],
        )


class _Timed(Interpreter):
    """Charges each op the time of its steps, without that of the steps or the native code inside them."""

    def __init__(self, spent: dict[tuple[Operation, str], float], *args: Any) -> None:
        super().__init__(*args)
        self._spent, self._inner = spent, 0.0

    def run(self, releases: dict[Step, list[int]]) -> list[Value]:
        if self.on_hot is not None:
            self.on_hot = partial(self._uncharged, self.on_hot)
        try:
            return super().run(releases)
        finally:
            self.on_hot = None  # It refers back to this interpreter, whose values must be freed now.

    def _uncharged(self, function: Callable[..., Any], *args: Any) -> Any:
        began = perf_counter()
        try:
            return function(*args)
        finally:
            self._inner += perf_counter() - began

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            outer, self._inner, began = self._inner, 0.0, perf_counter()
            try:
                super().steps((step,))
            finally:
                took = perf_counter() - began
                self._spent[step.op, INTERPRETED] += took - self._inner
                self._inner = outer + took


def _placement(name: str, runs: _Runs) -> list[str]:
    if runs.offloaded is None:
        return []
    from eddyflow.inspect import placement

    return ["", name, *placement.as_run(runs.offloaded)]


def _loops(op: Operation) -> set[str]:
    around = [op.construct, *(block.owner for block in op.block.chain())]
    return {f"{loop.op.name} ({_forward(loop.op).where})" for loop in around if isinstance(loop, Loop)}


def _forward(op: Operation) -> Operation:
    while op.gradient_of is not None:
        op = op.gradient_of
    return op


def _line(op: Operation) -> list[str]:
    source = _forward(op)
    code = linecache.getline(*source.origin).strip()
    return [f"{source.where}{' (gradient)' * (source is not op)}  {code if len(code) < 60 else code[:57] + '...'}"]


def _time(seconds: float) -> str:
    if seconds <= 0:
        return "-"
    units = (1.0, "s"), (1e3, "ms"), (1e6, "us")
    scale, unit = next((each for each in units if seconds * each[0] >= 1), units[-1])
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


def _table(heading: list[str], rows: list[list[str]]) -> list[str]:
    """Figures on the right, and then one label."""
    shown = [heading, *rows[:_MAX_ROWS]]
    lines = ["".join(f"{cell:>12}" for cell in row[:-1]) + f"  {row[-1]}".rstrip() for row in shown]
    if len(rows) > _MAX_ROWS:
        lines.append(f"  ... and {len(rows) - _MAX_ROWS} more")
    return ["", *lines] if rows else []

"""Short names for a plan's values: the user's own where the source shows them."""

from __future__ import annotations

import itertools
import linecache
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from eddyflow.graph import Operation, Role
from eddyflow.inspect.targets import short_name, type_text
from eddyflow.plan import Apply, Plan, walk

_ASSIGNMENT = re.compile(r"\s*([A-Za-z_][\w.]*) *= *[^=\s]")
_NOT_PLAIN = re.compile(r"\b(name *=|lambda\b|for\b)|;")
_MAX_SHOWN_CONSTANT = 4  # Elements.
_MAX_NAME = 24  # Characters. A longer name is a library's.
_MAX_OPS_OF_LINE = 10  # A line that makes more is likely to assign a model, and not a tensor.


class Names:
    """Calling this gives a slot's text. A slot is named when it is first asked for."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.texts = {slot: self._constant(slot) for slot in plan.constants}
        self._scope = ""  # That of the loop or branch being written, which names inside it leave out.
        steps = list(walk(plan.steps))
        self._taken = {
            *(step.cell.name for step in steps if hasattr(step, "cell")),
            *(short_name(plan.tensors[slot]) for slot in plan.feeds),
        }
        self.texts.update((slot, short_name(plan.tensors[slot])) for slot in plan.feeds)
        self._numbers = itertools.count(1)
        # What a line assigns is the result of the last op that it made.
        ops = sorted({step.op for step in steps if isinstance(step, Apply) or step.op.construct}, key=lambda op: op._id)
        counts = Counter(op.origin for op in ops)
        self._last = {op.origin: op for op in ops if counts[op.origin] <= _MAX_OPS_OF_LINE}

    def __call__(self, slot: int) -> str:
        if slot not in self.texts:
            self.texts[slot] = name = next(wish for wish in self._wishes(slot) if wish not in self._taken)
            self._taken.add(name)
        return self.texts[slot]

    def _wishes(self, slot: int) -> Iterator[str]:
        tensor = self._plan.tensors[slot]
        op, whole = tensor.op, short_name(tensor)
        if own := self._assigned(op):
            yield own
            yield from (f"{own}_{number}" for number in itertools.count(2))
        if slot in self._plan.results:
            yield whole
        name = whole.removeprefix(self._scope)
        is_default = re.sub(r"[\d_:]", "", name.rpartition("/")[2]).lower() in op.type.lower()
        if op.definition.role is Role.LOOP_INDEX or not (op.gradient_of or is_default or len(name) > _MAX_NAME):
            yield from (name, whole)
        yield from (f"{'grad' if op.gradient_of else 't'}{number}" for number in self._numbers)

    @contextmanager
    def inside(self, construct: Operation) -> Iterator[None]:
        saved = self._scope, self._taken
        self._scope, self._taken = construct.name + "/", set(self._taken)
        yield
        self._scope, self._taken = saved

    def _assigned(self, op: Operation) -> str | None:
        line = linecache.getline(*op.origin) if self._last.get(op.origin) is op and len(op.outputs) == 1 else ""
        match = _ASSIGNMENT.match(line)
        return match[1] if match and not _NOT_PLAIN.search(line) else None

    def _constant(self, slot: int) -> str:
        value = self._plan.constants[slot]
        if value.size > _MAX_SHOWN_CONSTANT:
            return f"<constant {type_text(self._plan.tensors[slot])}>"
        text = str(value.tolist())
        if value.dtype.kind == "f":
            text = re.sub(r"\d+\.\d+", lambda match: f"{float(match[0]):.6g}", text)
        return text if len(text) < 30 else text[:26] + "..."

"""Passes that suit every back end, and the loop that runs any list of passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eddyflow.compiler import debug
from eddyflow.compiler.ir.nodes import Program, While
from eddyflow.compiler.ir.printer import to_text
from eddyflow.compiler.ir.verifier import verify


@dataclass(frozen=True)
class Pass:
    """A function that changes a program in place, under the name that EDDYFLOW_SKIP_PASS and the dumps give it."""

    name: str
    run: Callable[[Program], None]
    needs_loop: bool = False  # It is left out for straight-line code, which then compiles sooner.
    is_required: bool = False  # The back end cannot do without it.


def run_passes(program: Program, passes: Sequence[Pass]) -> None:
    """The builder must be `building` this program."""
    skipped, optional = debug.skipped_passes(), sorted({each.name for each in passes if not each.is_required})
    for name in skipped:
        if name not in optional:
            raise ValueError(f"EDDYFLOW_SKIP_PASS takes any of {', '.join(optional)}, not {name!r}")
    inspect(program, "lowering")
    has_loop = None
    for each in passes:
        if each.needs_loop and not has_loop:
            has_loop = any(isinstance(node, While) for node in program.all_nodes())
        if each.name in skipped or (each.needs_loop and not has_loop):
            continue
        with debug.timed(each.name):
            each.run(program)
        inspect(program, each.name)


def inspect(program: Program, after: str) -> None:
    debug.show("ir", f"after {after}", lambda: to_text(program))
    if debug.is_on("verify"):
        verify(program, after)

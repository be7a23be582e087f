"""Following a script without running it, to tell what will stop it from what it may reach and what it never does."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from eddyflow.launch.reach.program import Program
from eddyflow.launch.reach.values import Place, Problem
from eddyflow.launch.reach.walker import Walker
from eddyflow.launch.scan import Finding, scan

_STACK_DEPTH = 20_000  # Each call and import in the program takes several frames of the walk.


@dataclass
class Forecast:
    certain: list[Problem]  # In the order in which a run would meet them.
    possible: list[Problem]
    unreached: list[Finding]  # In the project's own files.
    files: int
    computed_imports: list[Place]  # The modules that these load were not followed.


def forecast(script: Path) -> Forecast:
    """What running `script` would meet, in it and in all that it imports."""
    program, limit = Program(script, Walker), sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK_DEPTH))
    try:
        problems = program.run()
    finally:
        sys.setrecursionlimit(limit)
    met = {(problem.place.file, problem.place.line) for problem in problems}
    sources = [module for module in program.modules.values() if module.file and module.is_followed]
    unreached = [
        finding
        for module in sources
        if module.is_own and module.file
        for finding in scan(module.file)
        if (module.file, finding.line) not in met
    ]
    certain = [problem for problem in problems if problem.is_certain]
    possible = [problem for problem in problems if not problem.is_certain]
    return Forecast(certain, possible, unreached, len(sources), list(dict.fromkeys(program.computed_imports)))

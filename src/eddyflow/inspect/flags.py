"""Switching on the tools that `eddyflow run` has flags for. Each is imported only if it is asked for."""

import atexit
import os
import sys

from eddyflow.runtime.watching import WATCHERS


def switch_on(explain: bool, profile: bool, check_numerics: bool) -> None:
    if explain:
        from eddyflow.inspect.explain import Explainer

        WATCHERS.append(Explainer())
    if check_numerics:
        from eddyflow.inspect.numerics import NumericsCheck

        WATCHERS.append(NumericsCheck())
    if profile:  # Last, so that it times the interpreter that the others chose, and not their own work.
        from eddyflow.inspect.profile import Profile

        WATCHERS.append(measured := Profile())
        process = os.getpid()
        atexit.register(lambda: os.getpid() == process and print(f"\n{measured.report()}", file=sys.stderr))

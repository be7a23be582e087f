"""`tf.app.run`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from absl import flags


def _absl_app() -> Any:
    """absl.app, whose import defines flags such as `log_dir`. The script's own flags of those names win."""
    own = {name: (flags.FLAGS[name], flags.FLAGS.find_module_defining_flag(name)) for name in flags.FLAGS}
    allowed = {flag: flag.allow_override for flag, _ in own.values()}
    for flag in allowed:
        flag.allow_override = True
    app = import_module("absl.app")
    for name, (flag, module) in own.items():
        if flags.FLAGS[name] is not flag:
            delattr(flags.FLAGS, name)
            flags.FLAGS[name] = flag
            flags.FLAGS.register_flag_by_module(module or "", flag)
    for flag, before in allowed.items():
        flag.allow_override = before
    return app


def _parse(words: list[str]) -> list[str]:
    try:
        return flags.FLAGS(words, known_only=True)
    except flags.Error as error:
        raise SystemExit(f"{error}\nPass --help to see the flags.") from None


def run(main: Callable[..., Any] | None = None, argv: list[str] | None = None) -> None:
    """Parse the flags that are known, call `main` with the other arguments, and exit with its result."""
    _absl_app().run(main or sys.modules["__main__"].main, argv, _parse)

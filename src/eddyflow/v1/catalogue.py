"""What TensorFlow 1.15 has: its modules, their names, and which names are spellings of others.

`tools/list_tensorflow_names.py` writes the two files that this reads, and describes their format.
"""

from __future__ import annotations

import os
from functools import cache


def _read(file_name: str) -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), file_name), encoding="ascii") as file:
        return {path: entries for path, _, entries in (line.partition(":") for line in file)}


@cache
def modules() -> dict[str, str]:
    """Each module by its path below `tensorflow`, with the names that it defines separated by spaces."""
    return _read("tensorflow_names.txt")


@cache
def _spelling_entries() -> dict[str, str]:
    return _read("tensorflow_spellings.txt")


def is_module(path: str) -> bool:
    return path in modules() or path in ("examples", "examples.tutorials")


def is_private(path: str) -> bool:
    parts = path.split(".")
    return parts[0] in ("python", "core", "tools") or "python" in parts or path.endswith("_pb2")


def has_spellings(path: str) -> bool:
    """Whether a module is of a kind that offers other modules' objects. Telling that reads no file."""
    return is_private(path) or path.startswith("compat.v2")


def _entries(path: str) -> list[str]:
    return _spelling_entries().get(path, "").split() if has_spellings(path) else []


@cache
def spellings(path: str) -> dict[str, tuple[str, str]]:
    """The names in a module that stand for something whose home is elsewhere, each with that module and name."""
    found = {}
    for name, _, home in (entry.partition("=") for entry in _entries(path) if entry[0] != "*"):
        module, _, known_as = home.rpartition(".")
        found[name] = (module, known_as or name)
    return found


@cache
def offers_generated_ops(path: str) -> bool:
    """Whether a module is one of TensorFlow's generated ones, or imports from one."""
    is_generated = is_private(path) and path.rpartition(".")[2].startswith("gen_")
    return is_generated or any(entry[0] == "*" for entry in _entries(path))


def defined_in(path: str) -> list[str]:
    return modules().get(path, "").split()


def names_in(path: str) -> list[str]:
    return [*defined_in(path), *spellings(path)]

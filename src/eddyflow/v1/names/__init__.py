"""Which code stands behind each TensorFlow name. There is one table per area; nothing is imported until it is used."""

import os
from importlib import import_module

# Namespace ("" for `tf` itself, "nn.rnn_cell", ...) -> name -> (module, attribute). No attribute means the module.
TABLE: dict[str, dict[str, tuple[str, str]]] = {"": {}}
# Namespace -> the namespaces whose names it also offers, where it has none of its own.
INCLUDES: dict[str, list[str]] = {}
# A package that is written against TensorFlow -> the module of ours whose `prepare()` lets it be imported.
PREPARATIONS: dict[str, str] = {}


def _namespace(path: str) -> dict[str, tuple[str, str]]:
    if path not in TABLE:
        _namespace(path.rpartition(".")[0])
        TABLE[path] = {}
    return TABLE[path]


def export(module: str, names: str, *namespaces: str) -> None:
    """Offer `names` of `eddyflow.<module>` in each of `namespaces`, or in `tf` itself if none is given.

    `public=private` gives another name, and `public=` the module itself. A leading colon, as in
    ":absl.flags", names a module outside eddyflow.
    """
    module = module[1:] if module.startswith(":") else f"eddyflow.{module}"
    for path in namespaces or ("",):
        table = _namespace(path)
        for entry in names.split():
            public, renamed, private = entry.partition("=")
            table[public] = (module, private if renamed else public)


def include(namespace: str, *others: str) -> None:
    """Let `namespace` offer every name of `others` too. A leading colon names a Python module."""
    _namespace(namespace)
    INCLUDES.setdefault(namespace, []).extend(others)


def load() -> None:
    # pkgutil would list them too, but it imports `inspect`, which takes longer than all the tables.
    for file_name in sorted(os.listdir(os.path.dirname(__file__))):
        if file_name.endswith(".py") and file_name[0].isalpha():
            import_module(f"{__name__}.{file_name.removesuffix('.py')}")

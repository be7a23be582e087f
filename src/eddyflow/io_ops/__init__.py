"""The ops that bring data in and write logs out: files, Examples, queues, readers, datasets and summaries."""

import pkgutil
from importlib import import_module


def load_all_ops() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")

"""Print, as JSON, the public functions and classes that do not pickle or lack a docstring.

It runs in a process of its own, because `tf.keras` patches other libraries.
"""

import json
import pickle
import sys
from pathlib import Path

import eddyflow

sys.path.insert(0, str(Path(__file__).parents[2] / "tools"))
from generate_stubs import offered, public_namespaces  # noqa: E402


def public_callables():
    found = {id(getattr(eddyflow, name)): (f"eddyflow.{name}", getattr(eddyflow, name)) for name in dir(eddyflow)}
    for path in public_namespaces():
        for name, value in offered(path):
            # What another package defines is that package's matter, but a partial is ours.
            if callable(value) and value.__module__.partition(".")[0] in ("eddyflow", "functools"):
                found.setdefault(id(value), (f"tf.{path}.{name}".replace("..", "."), value))
    return found.values()


def pickles(value):
    try:
        pickle.loads(pickle.dumps(value))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def is_documented(value):
    # A partial has its class's docstring, and a named tuple or dataclass is given its signature as one.
    text = value.__doc__ or ""
    return bool(text) and not text.startswith(("partial(", f"{getattr(value, '__name__', '')}("))


if __name__ == "__main__":
    labelled = {f"{name} ({value.__module__})": value for name, value in public_callables()}
    report = {
        "count": len(labelled),
        "unpicklable": [label for label, value in labelled.items() if not pickles(value)],
        "undocumented": [label for label, value in labelled.items() if not is_documented(value)],
    }
    print(json.dumps(report))

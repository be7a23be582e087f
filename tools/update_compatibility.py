"""Rewrite the generated tables of docs/compatibility.md. Needs the `all` extra."""

import re
from collections import defaultdict
from pathlib import Path

from eddyflow.launch.scan import problem_with
from eddyflow.launch.shims.old_names import ATTRIBUTES, MODULES
from eddyflow.v1 import catalogue

PAGE = Path(__file__).parents[1] / "docs/compatibility.md"
LISTED = 8  # An area that lacks at most this many names has them spelled out.


def area_of(path):
    parts = path.split(".")
    return ".".join(["tf", *parts[: 2 if parts[0] == "contrib" else 1]]).rstrip(".")


def coverage():
    areas = defaultdict(dict)
    for path in catalogue.modules():
        if not catalogue.is_private(path) and not path.startswith("examples"):
            for name in catalogue.names_in(path):
                full = f"{path}.{name}".lstrip(".")
                areas[area_of(path)][f"tf.{full}"] = problem_with(full) is None
    rows = ["| Area | Provided | In TensorFlow 1.15 | Lacking |", "|---|--:|--:|---|"]
    for area, names in sorted(areas.items()):
        lacking = [f"`{name.removeprefix(area + '.')}`" for name, works in names.items() if not works]
        if len(lacking) < len(names):
            shown = ", ".join(lacking) if len(lacking) <= LISTED else f"{len(lacking)} names"
            rows.append(f"| `{area}` | {len(names) - len(lacking)} | {len(names)} | {shown} |")
    absent = ", ".join(f"`{area}`" for area, names in sorted(areas.items()) if not any(names.values()))
    return "\n".join([*rows, "", f"Not provided at all: {absent}."])


def old_names():
    rows = ["| In | Restored names |", "|---|---|"]
    for owner, names in ATTRIBUTES.items():
        equals = {old: re.split("[:.]", new)[-1] for old, new in names.items()}
        cells = [f"`{old}`" + (f" (`{new}`)" if new != old else "") for old, new in equals.items()]
        rows.append(f"| `{owner.replace(':', '.')}` | {', '.join(cells)} |")
    return "\n".join([*rows, f"| Modules | {', '.join(f'`{old}`' for old in MODULES)} |"])


def main():
    text = PAGE.read_text()
    for table in (coverage, old_names):
        start, end = f"<!-- {table.__name__} -->\n", f"\n<!-- end of {table.__name__} -->"
        text = text.partition(start)[0] + start + table() + end + text.partition(end)[2]
    PAGE.write_text(text)


if __name__ == "__main__":
    main()

"""What `eddyflow show` prints: a title, and tables under headings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from eddyflow.graph import Graph
from eddyflow.inspect.outline import Signatures


@dataclass
class Report:
    title: str
    sections: list[tuple[str, list[Sequence[str]]]] = field(default_factory=list)
    graphs: list[tuple[Graph, Signatures]] = field(default_factory=list)

    def add(self, heading: str, rows: Iterable[Sequence[str]]) -> None:
        self.sections.append((heading, list(rows)))

    def add_if_any(self, heading: str, rows: Iterable[Sequence[str]]) -> None:
        if listed := list(rows):
            self.add(heading, listed)

    def text(self, limit: int | None = None) -> str:
        lines = [self.title]
        for heading, rows in self.sections:
            shown = rows[:limit]
            widths = [max(map(len, column)) for column in zip(*shown)]
            lines += ["", heading if rows else f"{heading}: none"]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
            if len(shown) < len(rows):
                lines.append(f"  ... and {len(rows) - len(shown)} more (--all lists them)")
        # Names come from the file, and must not be able to drive the terminal.
        return "\n".join("".join(char if char.isprintable() else "?" for char in line) for line in lines)

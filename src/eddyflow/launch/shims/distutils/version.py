"""`distutils.version`."""

import re
from functools import total_ordering
from typing import Any


@total_ordering
class LooseVersion:
    """Compares its runs of digits as numbers, and its runs of letters as text."""

    def __init__(self, vstring: Any) -> None:
        self.vstring = str(vstring)
        self.version = [int(part) if part.isdigit() else part for part in re.findall(r"\d+|[^\d.]+", self.vstring)]

    def __eq__(self, other: object) -> bool:
        return self.version == type(self)(other).version

    def __lt__(self, other: object) -> bool:
        return self.version < type(self)(other).version

    def __str__(self) -> str:
        return self.vstring


class StrictVersion(LooseVersion):
    """Two or three numbers, where 1.4 equals 1.4.0, and perhaps a pre-release such as b2, which comes earlier."""

    def __init__(self, vstring: Any) -> None:
        self.vstring = str(vstring)
        if not (parts := re.fullmatch(r"(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?", self.vstring)):
            raise ValueError(f"invalid version number '{vstring}'")
        self.version = [int(parts[1]), int(parts[2]), int(parts[3] or 0), parts[4] or "final", int(parts[5] or 0)]

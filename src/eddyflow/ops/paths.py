"""The one function through which a user's path reaches the file system."""

from __future__ import annotations

import os
import re

from eddyflow.graph import errors

# `pathlib` and `os.path.normpath` leave one slash of the two, so the usual remote schemes are known by name too.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|(gs|s3|s3a|hdfs|viewfs|https?):(/|$)")
_FILE_SCHEME = re.compile(r"^file:(//localhost(?=/)|//|(?=/))")

UserPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def local_path(path: UserPath) -> str:
    """`path` as text, without `file://`. Any other URL would quietly become a folder named after its scheme."""
    text = _FILE_SCHEME.sub("", os.fsdecode(path))
    if _URL.match(text):
        raise errors.UnimplementedError.of(f"Only local files are supported, not {text}")
    return text

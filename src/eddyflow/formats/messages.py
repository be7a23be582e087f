"""Files that hold one protobuf message, as bytes or as text."""

from __future__ import annotations

import os
import re
from typing import Any

from eddyflow.formats import atomic, limits
from eddyflow.ops.paths import local_path

_TOKENS = re.compile(r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|#.*|([{<])|([}>])""")


def refuse_lfs_pointer(start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer and not the real file; `git lfs pull` fetches that")


def read_message(path: str, kind: Any) -> Any:
    """The message of class `kind` in a file. A ValueError gives the reason why the content is not one."""
    from google.protobuf.message import DecodeError

    with open(local_path(path), "rb") as file:
        if os.fstat(file.fileno()).st_size > limits.MESSAGE_BYTES:
            raise ValueError(f"it is over the limit of {limits.MESSAGE_BYTES} bytes")
        content = file.read()
    refuse_lfs_pointer(content)
    if not content:
        raise ValueError("it is empty")
    if not re.search(rb"[\0-\x08\x0e-\x1f]", content[:4096]):
        return _parse_text(content.decode("utf-8-sig"), kind)
    try:
        return kind.FromString(content)
    except DecodeError:
        raise ValueError(f"it is truncated, corrupt, or not a {kind.DESCRIPTOR.name}") from None


def _parse_text(text: str, kind: Any) -> Any:
    from google.protobuf import text_format

    depth = 0
    for token in _TOKENS.finditer(text):
        depth += {1: 1, 2: -1, None: 0}[token.lastindex]
        if depth > limits.MESSAGE_DEPTH:
            raise ValueError(f"its messages nest deeper than the limit of {limits.MESSAGE_DEPTH}")
    try:
        # Later versions of TensorFlow write fields that we have no use for.
        return text_format.Merge(text, kind(), allow_unknown_field=True)
    except (text_format.Error, TypeError) as error:
        raise ValueError(str(error)[:300]) from None


def write_message(path: Any, message: Any, as_text: bool = False) -> None:
    from google.protobuf import text_format
    from google.protobuf.message import EncodeError

    try:
        content = (
            text_format.MessageToString(message, as_utf8=False)
            if as_text
            else message.SerializeToString(deterministic=True)
        )
    except EncodeError:
        raise ValueError(f"{path} would be over the limit of {limits.MESSAGE_BYTES} bytes") from None
    atomic.write_file(path, content)

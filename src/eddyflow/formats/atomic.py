"""Writing files so that a crash leaves the old content or the new, and reporting file errors as TensorFlow does."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from eddyflow.graph import errors

TEMPORARY = ".tempstate"  # Marks the name of a file that is not complete yet.

_ERRORS: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError, errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE], errors.ResourceExhaustedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY], errors.FailedPreconditionError),
    **dict.fromkeys([errno.ENAMETOOLONG, errno.EINVAL], errors.InvalidArgumentError),
}


@contextmanager
def file_errors(path: Any) -> Iterator[None]:
    """Turn an OSError into the `tf.errors` class for it, naming `path`."""
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno, errors.UnknownError)
        raise kind.of(f"{os.fsdecode(path)}; {error.strerror or error}") from None


def temporary_name(path: str) -> str:
    return f"{path}{TEMPORARY}{secrets.token_hex(6)}"


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_folder(path: str) -> None:
    """Make the renames beside `path` survive a power cut, where the system can."""
    with suppress(OSError):
        folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def discard(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended without an error."""
    path = os.fsdecode(path)
    temporary = temporary_name(path)
    with file_errors(path):
        try:
            with open(temporary, "xb") as file:
                yield file
                sync(file)
            os.replace(temporary, path)
        finally:
            discard(temporary)
    sync_folder(path)


def write_file(path: Any, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)

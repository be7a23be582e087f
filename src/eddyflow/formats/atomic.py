"""Writing files so that a crash leaves the old content or the new, and reporting file errors as TensorFlow does."""

from __future__ import annotations

import errno
import os
import re
import secrets
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

from eddyflow.graph import errors
from eddyflow.ops.paths import local_path

TEMPORARY = ".tempstate"  # Marks the name of a file that is not complete yet.
_SYNC_BYTES = 1 << 25

_ERRORS: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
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


class SyncingWriter:
    """Writes a large file while another thread sends it to the disk, so that the last `sync` has little to wait for."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self._unsynced = file, 0
        self._pool = ThreadPoolExecutor(1)  # Its thread starts with the first job.
        self._job: Future[None] | None = None

    def write(self, data: Any) -> None:
        self._unsynced += self.file.write(data)
        if self._unsynced >= _SYNC_BYTES and (self._job is None or self._job.done()):
            self._raise_failure()
            self._job, self._unsynced = self._pool.submit(os.fsync, self.file.fileno()), 0

    def _raise_failure(self) -> None:
        if self._job is not None:
            self._job.result()

    def __enter__(self) -> SyncingWriter:
        return self

    def __exit__(self, failure: Any, *unused: Any) -> None:
        self._pool.shutdown()
        if failure is None:
            self._raise_failure()
            sync(self.file)


@contextmanager
def _folder_of(path: str) -> Iterator[int]:
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)


def sync_folder(path: str) -> None:
    """Make the renames beside `path` survive a power cut, where the system can."""
    with suppress(OSError), _folder_of(path) as folder:
        os.fsync(folder)


@contextmanager
def folder_lock(path: str) -> Iterator[None]:
    """Keep other writers out of the folder of `path`, where the system can. The lock ends with the process."""
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl

            fcntl.flock(stack.enter_context(_folder_of(path)), fcntl.LOCK_EX)
        yield


def files_beside(prefix: str, ending: str) -> list[str]:
    """The paths that are `prefix` followed by a match of the regular expression `ending`."""
    folder, start = os.path.split(prefix)
    names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    return sorted(
        os.path.join(folder, name)
        for name in names
        if name.startswith(start) and re.fullmatch(ending, name[len(start) :])
    )


def discard(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)


@contextmanager
def draft(path: str) -> Iterator[BinaryIO]:
    """A temporary file beside `path`, which is deleted after the block unless it was renamed."""
    temporary = temporary_name(path)
    with file_errors(path):
        try:
            with open(temporary, "xb") as file:
                yield file
        finally:
            discard(temporary)


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended without an error."""
    path = local_path(path)
    with draft(path) as file:
        yield file
        sync(file)
        file.close()
        os.replace(file.name, path)
    sync_folder(path)


def write_file(path: Any, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)

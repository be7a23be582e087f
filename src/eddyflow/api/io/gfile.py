"""`tf.io.gfile` and `tf.gfile`: local files, with TensorFlow's errors."""

from __future__ import annotations

import os
import shutil
import stat as file_modes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, BinaryIO, NamedTuple

from eddyflow.api.framework.wrapping import keyword_aliases
from eddyflow.formats import atomic
from eddyflow.graph import errors
from eddyflow.io_ops.files import matching_paths
from eddyflow.ops.conversion import as_bytes
from eddyflow.ops.paths import local_path


@contextmanager
def _at(path: Any) -> Iterator[str]:
    with atomic.file_errors(path):
        yield local_path(path)


class GFile:
    """Opens on first use. Positions and counts are in bytes in any mode, and reading by line drops each `\\r`.

    With "w+" or "a+", writes go to the end, and reading has a position of its own, which begins at the start.
    """

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError.of("Unknown file mode: choose r, w or a, with or without a +.")
        self.name, self.mode = name, mode
        self._file: Any = None
        self._started = False

    @contextmanager
    def _using(self, letters: str) -> Iterator[Any]:
        if not set(letters) & set(self.mode):
            purpose = "reading" if "r" in letters else "writing"
            raise errors.PermissionDeniedError.of(f"{self.name} isn't open for {purpose}")
        with _at(self.name) as path:
            if self._file is None:
                self._file, self._started = self._opened(path, to_write="r" not in letters), True
            yield self._file

    def _opened(self, path: str, to_write: bool) -> IO[bytes]:
        mode = self.mode.replace("b", "")
        if mode == "r+" and to_write and not os.path.exists(path):
            mode = "w+"
        # Writing again after `close` must not wipe what was written.
        file = open(path, (mode.replace("w", "a") if self._started else mode) + "b")
        if "+" in mode:
            file.seek(0)
        return file

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int | None = -1) -> Any:
        with self._using("r+") as file:
            return self._decoded(file.read(n))

    def readline(self, size: int = -1) -> Any:
        if self._file is not None and "r" in self.mode:  # Spares each line of a long file the cost of `_using`.
            return self._decoded(self._file.readline(size).replace(b"\r", b""))
        with self._using("r+") as file:
            return self._decoded(file.readline(size).replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        with self._using("wa+") as file:
            data = as_bytes(file_content) if isinstance(file_content, str) else file_content
            if "+" not in self.mode or "r" in self.mode:
                file.write(data)
                return
            position = file.tell()
            file.seek(0, os.SEEK_END)
            file.write(data)
            file.seek(position)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> int:
        if (offset is None) == (position is None):
            raise TypeError("seek() takes exactly one of offset and position")
        with self._using("rwa") as file:
            return file.seek(position if offset is None else offset, whence)

    def tell(self) -> int:
        with self._using("rwa") as file:
            return file.tell()

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        if self._file is not None:
            with _at(self.name):
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with _at(self.name):
                file.close()

    def __del__(self) -> None:
        if getattr(self, "_file", None) is not None:
            self._file.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def stat(path: Any) -> FileStatistics:
    """The length and modification time of a file, and whether it is a folder."""
    with _at(path) as path:
        found = os.stat(path)
    return FileStatistics(found.st_size, found.st_mtime_ns, file_modes.S_ISDIR(found.st_mode))


def exists(path: Any) -> bool:
    """Whether there is a file or folder at `path`."""
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    """Whether there is a folder at `path`."""
    return os.path.isdir(local_path(path))


def glob(pattern: Any) -> list[str]:
    """The paths that match a shell pattern, or any of a list of them."""
    return [
        path for each in (pattern if isinstance(pattern, (list, tuple)) else [pattern]) for path in matching_paths(each)
    ]


def listdir(path: Any) -> list[str]:
    """The names of the entries of a folder."""
    if not isdir(path):
        raise errors.NotFoundError.of(f"Could not find directory {os.fsdecode(path)}")
    with _at(path) as path:
        return sorted(os.listdir(path))


def walk(top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None) -> Iterator[Any]:
    """Yield `(folder, subfolders, files)` for `top` and each folder under it."""

    def report(error: OSError) -> None:
        if onerror:
            onerror(errors.NotFoundError.of(str(error)))

    return os.walk(local_path(top), topdown, report, followlinks=True)


def mkdir(path: Any) -> None:
    """Make a folder whose parent exists."""
    if not isdir(path):
        with _at(path) as path:
            os.mkdir(path)


def makedirs(path: Any) -> None:
    """Make a folder and any parents that it lacks. It may already exist."""
    with _at(path) as path:
        os.makedirs(path or ".", exist_ok=True)


def remove(path: Any) -> None:
    """Delete one file."""
    with _at(path) as path:
        os.remove(path)


def rmtree(path: Any) -> None:
    """Delete a folder and everything in it."""
    with _at(path) as path:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.remove)(path)


@contextmanager
def _rewriting(path: str, new_mode: int | None = None) -> Iterator[BinaryIO]:
    """Follows links and keeps the file's mode, as opening `path` would. A failure leaves the old content."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        with atomic.file_errors(path), open(path, "wb") as file:
            yield file
        return
    mode = os.stat(path).st_mode if os.path.exists(path) else new_mode
    with atomic.replacing(os.path.realpath(path) if os.path.islink(path) else path) as file:
        if mode is not None:
            os.fchmod(file.fileno(), mode & 0o777)
        yield file


def _destination(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError.of(f"{os.fsdecode(path)} already exists")
    return local_path(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy the file `src` to `dst`, which may exist only if `overwrite`."""
    with _at(src) as src, open(src, "rb") as source:
        with _rewriting(_destination(dst, overwrite), new_mode=os.fstat(source.fileno()).st_mode) as target:
            shutil.copyfileobj(source, target)


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move the file or folder `src` to `dst`, which may exist only if `overwrite`."""
    with _at(src) as src:
        os.replace(src, _destination(dst, overwrite))


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any, overwrite: bool = True) -> None:
    with _rewriting(_destination(filename, overwrite)) as file:
        file.write(as_bytes(file_content) if isinstance(file_content, str) else file_content)


@keyword_aliases(src="oldpath", dst="newpath")
def Copy(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    """Copy a file. This is `tf.io.gfile.copy` with its older keywords."""
    copy(oldpath, newpath, overwrite)


@keyword_aliases(src="oldname", dst="newname")
def Rename(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    """Move a file or folder. This is `tf.io.gfile.rename` with its older keywords."""
    rename(oldname, newname, overwrite)


@keyword_aliases(pattern="filename")
def Glob(filename: Any) -> list[str]:
    """The paths that match a pattern. This is `tf.io.gfile.glob` with its older keywords."""
    return glob(filename)


@keyword_aliases(topdown="in_order")
def Walk(top: Any, in_order: bool = True, onerror: Callable[[Exception], Any] | None = None) -> Iterator[Any]:
    """Visit each folder under `top`. This is `tf.io.gfile.walk` with its older keywords."""
    return walk(top, in_order, onerror)


@keyword_aliases(path="filename")
def Exists(filename: Any) -> bool:
    """Whether a path exists. This is `tf.io.gfile.exists` with its older keywords."""
    return exists(filename)


@keyword_aliases(path="filename")
def Remove(filename: Any) -> None:
    """Delete one file. This is `tf.io.gfile.remove` with its older keywords."""
    remove(filename)


@keyword_aliases(path="filename")
def Stat(filename: Any) -> FileStatistics:
    """A file's length and modification time. This is `tf.io.gfile.stat` with its older keywords."""
    return stat(filename)


@keyword_aliases(path="dirname")
def DeleteRecursively(dirname: Any) -> None:
    """Delete a folder and everything in it. This is `tf.io.gfile.rmtree` with its older keywords."""
    rmtree(dirname)


@keyword_aliases(path="dirname")
def IsDirectory(dirname: Any) -> bool:
    """Whether a path is a folder. This is `tf.io.gfile.isdir` with its older keywords."""
    return isdir(dirname)


@keyword_aliases(path="dirname")
def ListDirectory(dirname: Any) -> list[str]:
    """The names in a folder. This is `tf.io.gfile.listdir` with its older keywords."""
    return listdir(dirname)


@keyword_aliases(path="dirname")
def MakeDirs(dirname: Any) -> None:
    """Make a folder and its parents. This is `tf.io.gfile.makedirs` with its older keywords."""
    makedirs(dirname)


@keyword_aliases(path="dirname")
def MkDir(dirname: Any) -> None:
    """Make one folder. This is `tf.io.gfile.mkdir` with its older keywords."""
    mkdir(dirname)

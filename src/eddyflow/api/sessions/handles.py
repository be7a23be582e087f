"""`tf.get_session_handle` and its kin."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Operation, Tensor, Value, dtypes, errors
from eddyflow.ops import raw
from eddyflow.runtime.engine import Engine


class TensorHandle:
    """What a run gives for `get_session_handle`. The session keeps the tensor until this object goes."""

    def __init__(self, handle: bytes, engine: Engine) -> None:
        self.handle, self._key, self._owns = handle.decode(), handle, True
        self._store = engine.resource("session_tensors", dict)

    def __str__(self) -> str:
        return self.handle

    def __array__(self, dtype: Any = None, copy: Any = None) -> Value:
        """Lets a handle be fed in place of its value."""
        if self._key not in self._store:
            raise errors.InvalidArgumentError.of(f"The tensor with the handle '{self.handle}' was deleted")
        return self._store[self._key].astype(dtype or self._store[self._key].dtype)

    def eval(self) -> Value:
        return self.__array__()[()]

    def get_raw_handle(self) -> str:
        """The handle, whose tensor from now on stays until `delete_session_tensor` removes it."""
        self._owns = False
        return self.handle

    def delete(self) -> None:
        if self._owns:
            self._store.pop(self._key, None)

    __del__ = delete


def get_session_handle(data: Tensor, name: str | None = None) -> Tensor:
    """An op that keeps the value of `data` in the session, and gives a handle to it when fetched."""
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a tensor, not {data!r}")
    return raw.GetSessionHandle(data, name=name)


def get_session_tensor(handle: str, dtype: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """A placeholder to feed a handle to, and that handle's tensor."""
    del handle  # It only tells TensorFlow which device to use.
    holder = raw.Placeholder(dtype=dtypes.string, shape=None)
    return holder, raw.GetSessionTensor(holder, dtype=dtype, name=name)


def delete_session_tensor(handle: str, name: str | None = None) -> tuple[Tensor, Operation]:
    """A placeholder for a handle, and an op that frees the session's tensor with that handle."""
    del handle  # It only tells TensorFlow which device to use.
    holder = raw.Placeholder(dtype=dtypes.string, shape=None)
    return holder, raw.DeleteSessionTensor(holder, name=name)

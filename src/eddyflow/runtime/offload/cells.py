"""Variables whose value may be on the device, on the host, or on both."""

from __future__ import annotations

import threading

from eddyflow.compiler.backends.xla.program import DeviceStorage
from eddyflow.graph import Operation, Value
from eddyflow.runtime.cells import Cell

_moving = threading.RLock()  # Runs that only read a variable may be under way at once.


class SharedCell(Cell):
    """A value is copied when the other side needs it, and both copies serve until one side writes."""

    __slots__ = ("on_device",)

    def __init__(self, op: Operation) -> None:
        self.on_device: DeviceStorage | None = None
        super().__init__(op)

    @property
    def is_set(self) -> bool:
        return (self.on_device is not None and self.on_device.is_set) or super().is_set

    def get(self) -> Value:
        self.to_host()
        return super().get()

    def own(self) -> Value:
        self.leave_device()
        return super().own()

    def to_host(self) -> None:
        storage = self.on_device
        if storage is not None and storage.is_newer:
            with _moving:
                if storage.is_newer:
                    super()._store(storage.get())
                    storage.is_newer = False

    def to_device(self) -> None:
        assert self.on_device is not None
        with _moving:
            if not self.on_device.is_set and super().is_set:
                self.on_device.set(super().get())

    def leave_device(self) -> None:
        """Before the host changes the value in place."""
        self.to_host()
        if self.on_device is not None:
            self.on_device.clear()

    def _store(self, value: Value) -> None:
        if self.on_device is not None and not self.on_device.is_newer:
            self.on_device.clear()
        super()._store(value)
        if self.on_device is not None:
            self.on_device.clear()

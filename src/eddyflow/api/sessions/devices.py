"""The one device, a CPU, and the settings of `tf.config`, which are kept but change nothing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eddyflow.api.framework.wrapping import keyword_aliases
from eddyflow.formats import protos


class Device(NamedTuple):
    name: str
    device_type: str


def list_local_devices(session_config: Any = None) -> list[Any]:
    """A DeviceAttributes message for each device. Programs see one CPU."""
    return [protos.DeviceAttributes(name="/device:CPU:0", device_type="CPU", memory_limit=1 << 28)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    """The physical devices of a type, or of all types. Programs see one CPU."""
    return [Device("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    """The logical devices of a type, or of all types. Programs see one CPU."""
    return [Device(name, "CPU") for name in list_device_names() if device_type in (None, "CPU")]


def list_device_names() -> list[str]:
    """The full names of the devices that programs see: one CPU."""
    return ["/job:localhost/replica:0/task:0/device:CPU:0"]


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """False, since programs see no GPU device."""
    return False


def gpu_device_name() -> str:
    """The empty string, since programs see no GPU device."""
    return ""


def ignore_hint(*args: Any, **kwargs: Any) -> None:
    """Accept a setting that only concerns GPUs or speed."""


@dataclass
class _Settings:
    soft_device_placement: bool = False
    log_device_placement: bool = False
    jit: bool = False
    experimental_options: dict[str, Any] = field(default_factory=dict)
    inter_op_parallelism_threads: int = 0
    intra_op_parallelism_threads: int = 0


_settings = _Settings()


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` was last given."""
    return _settings.soft_device_placement


def set_soft_device_placement(enabled: bool) -> None:
    """Record whether ops may move to another device. It changes nothing here."""
    _settings.soft_device_placement = enabled


def get_log_device_placement() -> bool:
    """What `set_log_device_placement` was last given."""
    return _settings.log_device_placement


def set_log_device_placement(enabled: bool) -> None:
    """Record whether placement is to be logged. It changes nothing here."""
    _settings.log_device_placement = enabled


def get_jit() -> bool:
    """What `set_jit` was last given."""
    return _settings.jit


def set_jit(enabled: bool) -> None:
    """Record whether XLA is wanted. It changes nothing here."""
    _settings.jit = enabled


def get_experimental_options() -> dict[str, Any]:
    """What `set_experimental_options` was last given."""
    return _settings.experimental_options


@keyword_aliases(enabled="options")
def set_experimental_options(options: dict[str, Any]) -> None:
    """Record options for TensorFlow's graph optimizer. It changes nothing here."""
    _settings.experimental_options = options


def get_inter_op_parallelism_threads() -> int:
    """What `set_inter_op_parallelism_threads` was last given."""
    return _settings.inter_op_parallelism_threads


@keyword_aliases(enabled="num_threads")
def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Record a number of threads for independent ops. It changes nothing here."""
    _settings.inter_op_parallelism_threads = num_threads


def get_intra_op_parallelism_threads() -> int:
    """What `set_intra_op_parallelism_threads` was last given."""
    return _settings.intra_op_parallelism_threads


@keyword_aliases(enabled="num_threads")
def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Record a number of threads for one op. It changes nothing here."""
    _settings.intra_op_parallelism_threads = num_threads

"""The devices that programs see, and the settings of `tf.config`, which are kept but change nothing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eddyflow.api.framework.wrapping import keyword_aliases
from eddyflow.formats import protos
from eddyflow.runtime import backends

_PHYSICAL = "/physical_device:"


class Device(NamedTuple):
    name: str
    device_type: str


def list_local_devices(session_config: Any = None) -> list[Any]:
    """A DeviceAttributes message for the CPU, and with the XLA back end, for each GPU that a session would see."""
    found = [protos.DeviceAttributes(name="/device:CPU:0", device_type="CPU", memory_limit=1 << 28)]
    for number, gpu in enumerate(backends.gpus(session_config)):
        capability = getattr(gpu, "compute_capability", "0.0")
        found.append(
            protos.DeviceAttributes(
                name=f"/device:GPU:{number}",
                device_type="GPU",
                memory_limit=(gpu.memory_stats() or {}).get("bytes_limit", 0),
                physical_device_desc=f"device: {gpu.id}, name: {gpu.device_kind}, compute capability: {capability}",
            )
        )
    return found


def _devices(prefix: str, gpu_numbers: Iterable[int], device_type: str | None) -> list[Device]:
    found = [Device(f"{prefix}CPU:0", "CPU"), *(Device(f"{prefix}GPU:{number}", "GPU") for number in gpu_numbers)]
    return [device for device in found if device_type in (None, device.device_type)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    """The physical devices of a type, or of all types. Only the XLA back end sees GPUs."""
    return _devices(_PHYSICAL, range(len(backends.gpus(everything=True))), device_type)


def get_visible_devices(device_type: str | None = None) -> list[Device]:
    """The physical devices that `set_visible_devices` has left to sessions."""
    if backends.defaults.visible is None:
        return list_physical_devices(device_type)
    return _devices(_PHYSICAL, backends.defaults.visible, device_type)


def set_visible_devices(devices: Device | Iterable[Device], device_type: str | None = None) -> None:
    """Choose the GPUs of later sessions that have no `visible_device_list`. The CPU cannot be hidden."""
    chosen = [devices] if isinstance(devices, Device) else list(devices)
    physical = list_physical_devices("GPU")
    if device_type in (None, "GPU"):
        backends.defaults.visible = [physical.index(device) for device in chosen if device.device_type == "GPU"]


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    """The logical devices of a type, or of all types. Only the XLA back end sees GPUs."""
    return _devices("/job:localhost/replica:0/task:0/device:", range(len(backends.gpus())), device_type)


def list_device_names() -> list[str]:
    """The full names of the devices that programs see."""
    return [device.name for device in list_logical_devices()]


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None) -> bool:
    """Whether the XLA back end is in use and has a GPU, which may have to be NVIDIA's and of some generation."""
    for gpu in backends.gpus():
        if "cuda" not in gpu.client.platform_version.lower():
            return not cuda_only
        if tuple(map(int, gpu.compute_capability.split("."))) >= tuple(min_cuda_compute_capability or ()):
            return True
    return False


def is_built_with_cuda() -> bool:
    """Whether the XLA back end is in use and has an NVIDIA GPU."""
    return is_gpu_available(cuda_only=True)


def is_built_with_gpu_support() -> bool:
    """Whether the XLA back end is in use and has a GPU."""
    return is_gpu_available()


def gpu_device_name() -> str:
    """The name of the first GPU, or the empty string if programs see none."""
    return "/device:GPU:0" if backends.gpus() else ""


def ignore_hint(*args: Any, **kwargs: Any) -> None:
    """Accept a setting that only concerns speed or the use of memory."""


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

"""The one device, a CPU, and the settings of `tf.config`, which are kept but change nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow.formats import protos


class Device(NamedTuple):
    name: str
    device_type: str


def list_local_devices(session_config: Any = None) -> list[Any]:
    return [protos.DeviceAttributes(name="/device:CPU:0", device_type="CPU", memory_limit=1 << 28)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    return [Device("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    return [Device(name, "CPU") for name in list_device_names() if device_type in (None, "CPU")]


def list_device_names() -> list[str]:
    return ["/job:localhost/replica:0/task:0/device:CPU:0"]


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return False


def gpu_device_name() -> str:
    return ""


def ignore_hint(*args: Any, **kwargs: Any) -> None:
    """Accept a setting that only concerns GPUs or speed."""


def _setting(value: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    def change(enabled: Any = None, **by_name: Any) -> None:
        nonlocal value
        value = next(iter(by_name.values()), enabled)

    return lambda: value, change


get_soft_device_placement, set_soft_device_placement = _setting(False)
get_log_device_placement, set_log_device_placement = _setting(False)
get_jit, set_jit = _setting(False)
get_experimental_options, set_experimental_options = _setting({})
get_inter_op_parallelism_threads, set_inter_op_parallelism_threads = _setting(0)
get_intra_op_parallelism_threads, set_intra_op_parallelism_threads = _setting(0)

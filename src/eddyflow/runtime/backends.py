"""Which back end compiles: our own for the CPU, or XLA. JAX is imported only for the second."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from eddyflow.compiler.backends.xla import settings

if TYPE_CHECKING:
    import jax

    from eddyflow.compiler.backends.xla.backend import XlaBackend

BACKENDS = ("cpu", "xla")


def chosen() -> str:
    name = os.environ.get("EDDYFLOW_BACKEND") or "cpu"
    if name not in BACKENDS:
        raise ValueError(f"EDDYFLOW_BACKEND must be one of {', '.join(BACKENDS)}, not {name!r}")
    return name


def _devices(config: Any) -> list[jax.Device]:
    if config is None:
        return settings.devices(settings.GpuOptions())
    if config.device_count.get("GPU", 1) == 0:
        return []
    given = config.gpu_options
    return settings.devices(
        settings.GpuOptions(given.allow_growth, given.per_process_gpu_memory_fraction, given.visible_device_list)
    )


def gpus(config: Any = None) -> list[jax.Device]:
    """Those that a session with this ConfigProto sees."""
    return [device for device in _devices(config) if device.platform == "gpu"] if chosen() == "xla" else []


def xla_backend(config: Any = None) -> XlaBackend | None:
    """None if the session is to use the CPU back end alone."""
    found = _devices(config) if chosen() == "xla" else []
    if not found:
        return None
    from eddyflow.compiler.backends.xla.backend import XlaBackend

    return XlaBackend(found[0])

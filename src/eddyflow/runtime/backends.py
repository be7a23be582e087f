"""Which back end compiles: our own for the CPU, or XLA. JAX is imported only for the second."""

from __future__ import annotations

import os
from dataclasses import dataclass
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


@dataclass
class _Defaults:
    visible: list[int] | None = None  # The GPUs of a session that names none, as `tf.config` has set them.


defaults = _Defaults()


def _devices(config: Any, visible: list[int] | None) -> list[jax.Device]:
    """`config` is a ConfigProto or None. A session that is left no device uses the CPU back end."""
    if chosen() != "xla":
        return []
    options = settings.GpuOptions()
    if config is not None:
        given = config.gpu_options
        options = settings.GpuOptions(
            given.allow_growth, given.per_process_gpu_memory_fraction, given.visible_device_list
        )
    found = settings.devices(options)
    if found[0].platform != "gpu":
        return found
    if visible is not None and not options.visible_devices:
        found = [found[number] for number in visible]
    return found if config is None else found[: config.device_count.get("GPU", len(found))]


def gpus(config: Any = None, everything: bool = False) -> list[jax.Device]:
    """Those that a session with this ConfigProto sees, or with `everything`, also those that `tf.config` hides."""
    return [device for device in _devices(config, None if everything else defaults.visible) if device.platform == "gpu"]


def xla_backend(config: Any = None) -> XlaBackend | None:
    """None if the session is to use the CPU back end alone."""
    found = _devices(config, defaults.visible)
    if not found:
        return None
    from eddyflow.compiler.backends.xla.backend import XlaBackend

    return XlaBackend(found[0])

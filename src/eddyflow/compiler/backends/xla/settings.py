"""Finding JAX and its device, and the settings under which we call it. None of them outlasts our own calls."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from eddyflow.compiler.cache_folder import cache_folder
from eddyflow.graph import errors

if TYPE_CHECKING:
    import jax

_WORTH_CACHING = 0.5  # Seconds of compiling.


class GpuOptions(NamedTuple):
    """What a session's `gpu_options` ask for."""

    allow_growth: bool = False
    memory_fraction: float = 0.0
    visible_devices: str = ""


def require_jax(user: str) -> None:
    if find_spec("jax") is None:
        raise ImportError(
            f"{user} needs JAX, which is not installed. Run: pip install 'eddyflow[xla]', or for NVIDIA GPUs, "
            "pip install 'eddyflow[cuda]'"
        )


def devices(options: GpuOptions) -> list[jax.Device]:
    """The devices of JAX's default platform that a session may use, the first of which it does."""
    require_jax("The XLA back end")
    import jax

    with _memory_settings(options):
        found = jax.local_devices()
    if not options.visible_devices or found[0].platform != "gpu":
        return found
    numbers = [number.strip() for number in options.visible_devices.split(",")]
    if not all(number.isdecimal() and int(number) < len(found) for number in numbers):
        raise errors.InvalidArgumentError.of(
            f"visible_device_list is {options.visible_devices!r}, but the GPUs are numbered 0 to {len(found) - 1}"
        )
    return [found[int(number)] for number in numbers]


@contextmanager
def _memory_settings(options: GpuOptions) -> Iterator[None]:
    """JAX reads these once, when it first opens its devices. What the user has set there comes first.

    Memory is taken as it is needed unless a fraction is asked for, so that asking about GPUs, or opening those of
    other Horovod ranks, costs none.
    """
    wanted = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.95"}
    if options.memory_fraction:
        wanted["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(options.memory_fraction)
        if not options.allow_growth and not options.visible_devices:
            wanted["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true"
    if "XLA_CLIENT_MEM_FRACTION" in os.environ:  # JAX refuses to have both spellings.
        del wanted["XLA_PYTHON_CLIENT_MEM_FRACTION"]
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def allows_tf32() -> bool:
    setting = os.environ.get("EDDYFLOW_TF32") or "0"
    if setting not in ("0", "1"):
        raise ValueError(f"EDDYFLOW_TF32 must be 0 or 1, not {setting!r}")
    return setting == "1"


@contextmanager
def tracing() -> Iterator[None]:
    """For this thread alone."""
    import jax

    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("tensorfloat32" if allows_tf32() else "highest"),
        jax.disable_jit(False),
    ):
        yield


@contextmanager
def persistent_cache() -> Iterator[None]:
    """Use JAX's cache of compiled programs: the user's own if there is one, and otherwise one beside our other code."""
    from jax._src import config  # The public names of these two settings would change them for every thread.
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    folder = None if config.compilation_cache_dir.value else cache_folder("xla")
    if folder is None:
        yield
        return
    reset_cache()  # JAX remembers whether it had a cache when it first compiled.
    try:
        with config.compilation_cache_dir(str(folder)), config.persistent_cache_min_compile_time_secs(_WORTH_CACHING):
            yield
    finally:
        reset_cache()

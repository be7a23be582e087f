"""The process's linker, and the library that compiled plans call."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
import time
from _thread import start_new_thread
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from eddyflow.compiler import process
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.backends.cpu.runtime.machine_code import object_code
from eddyflow.compiler.backends.cpu.target import Target, host_target

_MAX_LIBRARIES = 128
_POOLS, _POOL_BYTES = 64, 2048

_X86_MODE = """
define internal i64 @flush_denormals() {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %old = load i32, ptr %word
  %new = or i32 %old, 32832
  store i32 %new, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  %mode = zext i32 %old to i64
  ret i64 %mode
}
define internal void @set_float_mode(i64 %mode) {
  %word = alloca i32
  %low = trunc i64 %mode to i32
  store i32 %low, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}"""
# Elsewhere denormal numbers are not slow, so there is no reason to flush them.
_PLAIN_MODE = """
define internal i64 @flush_denormals() { ret i64 0 }
define internal void @set_float_mode(i64 %mode) { ret void }"""


def runtime_text(target: Target) -> str:
    settings = {
        **vars(abi),
        "DETAIL_BYTES": 8 * abi.DETAIL_WORDS,
        "CLOCK": time.CLOCK_MONOTONIC,
        "POLL_NANOSECONDS": 40_000_000,
        "POOLS": _POOLS,
        "MAX_SMALL": 2**17,
        "LAST_SMALL_CLASS": 59,  # That of MAX_SMALL.
        "SPARE_CACHED": 192 * 2**20,
        "MAX_CACHED": 2**30,
        "MAX_CACHED_SMALL": 32 * 2**20,
        "MIN_REALLOCATED": 2**20,
        "SPIN_NANOSECONDS": 300_000,
        "MAX_SPANS": 256,
        "MAX_SHARES_IN_SPAN": 5,
        "LEAST_HALVED_KERNEL": 8,  # In `cost_model.MIN_SHARE`s.
        "MODE_FUNCTIONS": _X86_MODE if target.is_x86 else _PLAIN_MODE,
        "PAUSE": "call void @llvm.x86.sse2.pause()" if target.is_x86 else "call void @llvm.aarch64.hint(i32 1)",
    }
    files = sorted(Path(__file__).with_name("library").glob("*.ll"))
    text = re.sub(r"\{([A-Z_]+)\}", lambda match: str(settings[match[1]]), "\n".join(map(Path.read_text, files)))
    return f'target triple = "{target.triple}"\n{text}'


def _memory_limit() -> int:
    """Beyond this the system would kill the process, rather than refuse an allocation."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            limit = min(limit, int(Path(path).read_text()))
        except (OSError, ValueError):
            pass
    return limit * 9 // 10


class Runtime:
    """The process's one JIT, with the code in library/ loaded."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = host_target()
        text = runtime_text(target)
        # JITLink lays a library's code and constants side by side. The older linker may map them over 2 GiB apart.
        self._jit, self._names = llvm.create_lljit_compiler(use_jit_link=True), itertools.count()
        builder = llvm.JITLibraryBuilder().add_object_img(object_code(text, target, ())).add_current_process()
        for name in set(re.findall(r"^(?:define [^@]*)?@(ef_\w+)", text, re.MULTILINE)):
            builder.export_symbol(name)
        self._library = library = builder.link(self._jit, "runtime")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Pool threads and arrays use the code until the very end.
        word = ctypes.c_int64
        self.alloc = ctypes.PYFUNCTYPE(word, word, word, word)(library["ef_alloc"])
        self.guard = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, word)(library["ef_guard"])
        self.box = ctypes.PYFUNCTYPE(word, word, ctypes.py_object)(library["ef_box"])
        self.lend = ctypes.PYFUNCTYPE(word, word, ctypes.py_object, word)(library["ef_lend"])
        self.read = ctypes.PYFUNCTYPE(word, word, word)(library["ef_read"])
        self.write = ctypes.PYFUNCTYPE(word, word, word, word, word)(library["ef_write"])
        self.own_cell = ctypes.PYFUNCTYPE(word, word, word, word)(library["ef_own_cell"])
        self.clear_cell = ctypes.PYFUNCTYPE(None, word)(library["ef_clear_cell"])
        self.share = ctypes.PYFUNCTYPE(None, word, word)(library["ef_share"])
        self.memory_held = word.from_address(library["ef_memory_held"])
        self.memory_limit = word.from_address(library["ef_memory_limit"])
        self.memory_limit.value = _memory_limit()
        # LLVM never frees all of a library, so sessions that compile the same code share one.
        self.link = lru_cache(_MAX_LIBRARIES)(self._link)
        word.from_address(library["ef_closings"]).value = ctypes.addressof(process.closings)
        self._libc: Any = ctypes.CDLL(None)
        self._reset_threads()
        os.register_at_fork(after_in_child=self._reset_threads)

    def _reset_threads(self) -> None:
        """A child of `fork` has none of the pool's threads, and no thread that could release a lock."""
        self._workers = 0
        ctypes.memset(self._library["ef_job"], 0, 80)
        ctypes.memset(self._library["ef_crew"], 0, 32)
        pools = self._library["ef_pools"]
        for lock in (
            self._library["ef_failure_lock"],
            self._library["ef_memo_lock"],
            *range(pools, pools + _POOLS * _POOL_BYTES, _POOL_BYTES),
        ):
            ctypes.memset(lock, 0, 8)
        self._libc.pthread_mutex_init(ctypes.c_void_p(self._library["ef_mutex"]), None)
        self._libc.pthread_cond_init(ctypes.c_void_p(self._library["ef_wakeup"]), None)

    def need_threads(self, count: int) -> None:
        while self._workers + 1 < count:
            self._workers += 1
            attributes = ctypes.create_string_buffer(128)
            self._libc.pthread_attr_init(attributes)
            self._libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(8 * 2**20))
            self._libc.pthread_create(
                ctypes.byref(ctypes.c_void_p()),
                attributes,
                ctypes.c_void_p(self._library["ef_worker"]),
                ctypes.c_void_p(self._workers),
            )

    def _link(self, *codes: bytes) -> Any:
        """A library whose `["entry"]` is the plan's address. The code is freed with it."""
        with process.LLVM_LOCK:
            builder = llvm.JITLibraryBuilder().add_jit_library("runtime").add_current_process()
            for code in codes:
                builder.add_object_img(code)
            return builder.export_symbol("entry").link(self._jit, f"plan{next(self._names)}")


_runtime: list[Runtime] = []


def runtime() -> Runtime:
    if not _runtime:  # Runs must not wait for the lock while another thread compiles.
        with process.LLVM_LOCK:
            if not _runtime:
                _runtime.append(Runtime())
    return _runtime[0]


@cache
def start_loading() -> None:
    """Compile the library on another thread, while this one lowers the first plan."""

    def load() -> None:
        with suppress(Exception):  # The plan will meet the same error, and report it.
            runtime()

    with suppress(RuntimeError):  # The process is exiting, or may have no more threads.
        start_new_thread(load, ())

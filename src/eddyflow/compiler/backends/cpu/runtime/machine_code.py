"""From LLVM text to object code: through the cache, or else by LLVM, on several threads."""

from __future__ import annotations

import ctypes
import hashlib
from _thread import LockType, allocate_lock, start_new_thread
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import llvmlite.binding as llvm

from eddyflow.compiler.backends.cpu.codegen.llvm_text import Source
from eddyflow.compiler.backends.cpu.runtime import cache as disk
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.process import LLVM_LOCK


@cache
def _description(triple: str) -> llvm.Target:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)


def _key(source: Source, target: Target) -> str:
    settings = f"{llvm.llvm_version_info} {target} {source.to_optimize} {source.runs_once}"
    return hashlib.sha256(f"{settings}\n{source.text}".encode()).hexdigest()


def _emit(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    """`machine.emit_object`, outside llvmlite's global lock. LLVM only needs a context and a machine per thread."""
    lib = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        buffer = lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    finally:
        lib.LLVMPY_DisposeMemoryBuffer(buffer)


def _compile(source: Source, target: Target) -> bytes:
    """Kernels are written as they should run. Only the functions in `to_optimize` go through LLVM's optimiser."""
    # At level 0, LLVM's time is linear in the length of a function, and a tenth of what it is at level 2.
    machine = _description(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=0 if source.runs_once else 2, reloc="pic", codemodel="small"
    )
    with machine, llvm.create_context() as context, llvm.parse_assembly(source.text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        options = llvm.PipelineTuningOptions(2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        options.loop_interleaving = False
        for name in source.to_optimize:
            with llvm.create_pass_builder(machine, options) as builder:
                builder.getFunctionPassManager().run(module.get_function(name), builder)
        # LLVM's vector combiner can put a shuffle ahead of its operand, and emitting that aborts the process.
        if not source.to_optimize or _verifies(module):
            return _emit(machine, module)
    return _compile(source._replace(to_optimize=()), target)


def _verifies(module: llvm.ModuleRef) -> bool:
    try:
        module.verify()
    except RuntimeError:
        return False
    return True


def object_codes(sources: Sequence[Source], target: Target, threads: int = 1) -> list[bytes]:
    """Only for a job, which a fork or the exit waits for anyway. It can so run beside the loading of the library."""
    keys = [_key(source, target) for source in sources]
    found: dict[str, bytes] = {key: code for key in keys if (code := disk.load(key)) is not None}
    missing = [(key, source) for key, source in zip(keys, sources) if key not in found]
    pending = deque(sorted(missing, key=lambda entry: -entry[1].effort))
    errors: list[Exception] = []

    def work() -> None:
        while not errors:
            try:
                key, source = pending.popleft()
            except IndexError:
                return
            try:
                found[key] = _compile(source, target)
                disk.store(key, found[key])
            except Exception as error:
                errors.append(error)

    def help_out(finished: LockType) -> None:
        try:
            work()
        finally:
            finished.release()

    helpers = []
    _description(target.triple)
    try:
        for _ in range(min(threads, len(pending)) - 1):
            finished = allocate_lock()
            finished.acquire()
            with suppress(RuntimeError):  # The process is exiting, or may have no more threads.
                start_new_thread(help_out, (finished,))
                helpers.append(finished)
        work()
    finally:
        pending.clear()
        for finished in helpers:
            finished.acquire()
    if errors:
        raise errors[0]
    return [found[key] for key in keys]


def object_code(text: str, target: Target, to_optimize: Sequence[str]) -> bytes:
    with LLVM_LOCK:
        return object_codes([Source(text, tuple(to_optimize))], target)[0]

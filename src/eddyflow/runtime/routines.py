"""Turning a routine into machine code, as a job of the compiling thread."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from eddyflow.compiler.process import LLVM_LOCK
from eddyflow.runtime.jobs import Job


def compile_routine(function: Callable[..., int], types: dict[str, str]) -> Job[int]:
    """A job that has been started. Its result is the routine's address."""
    job = Job(lambda: _linked(function, types))
    job.start()
    return job


def _linked(function: Callable[..., int], types: dict[str, str]) -> int:
    """Routines need none of the run-time library, so it is not loaded."""
    import llvmlite.binding as llvm

    from eddyflow.compiler.backends.cpu.runtime.machine_code import object_code
    from eddyflow.compiler.backends.cpu.target import host_target
    from eddyflow.routines.translator import translate

    target, (text, names) = host_target(), translate(function, types)
    code = object_code(f'target triple = "{target.triple}"\n{text}', target, names)
    with LLVM_LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        linker = llvm.create_lljit_compiler(use_jit_link=True)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(names[0]).link(linker, names[0])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((linker, library)))  # Threads may use the code until the very end.
    return library[names[0]]

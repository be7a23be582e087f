"""Turning a routine's LLVM text into machine code."""

from __future__ import annotations

import ctypes

import llvmlite.binding as llvm

from eddyflow.compiler.backends.cpu.runtime.machine_code import object_code
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.process import LLVM_LOCK


def link_routine(text: str, functions: list[str]) -> int:
    """The address of the first of `functions`. Routines need none of the run-time library, so it is not loaded."""
    target = host_target()
    code = object_code(f'target triple = "{target.triple}"\n{text}', target, functions)
    with LLVM_LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        linker = llvm.create_lljit_compiler(use_jit_link=True)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(functions[0]).link(linker, functions[0])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((linker, library)))  # Threads may use the code until the very end.
    return library[functions[0]]

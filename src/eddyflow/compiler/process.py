"""What the runtime shares with compiled code and with LLVM, whether or not that has been loaded."""

import ctypes
import threading

LLVM_LOCK = threading.RLock()  # Held while LLVM works, so that a fork or the exit can wait for it.
closings = ctypes.c_int64()  # How many sessions have closed. Compiled code polls its run when this changes.

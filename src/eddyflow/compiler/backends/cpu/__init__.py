"""The CPU back end: its passes, the LLVM code that it writes, and its run-time library."""

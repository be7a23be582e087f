"""The second tier: a plan is lowered to the core IR, fused, and written as LLVM IR for this machine.

core/ is the IR, lower/ expands graph ops into it, passes/ decides what gets memory, and llvm/ writes the code.
"""

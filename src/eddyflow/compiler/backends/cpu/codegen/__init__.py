"""Writing LLVM text for fused IR."""

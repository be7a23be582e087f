"""Writing LLVM IR, as text, from scheduled core IR; and turning that into machine code."""

"""Bounds on what a file may claim, checked before anything is allocated. `docs/files.md` lists them."""

MESSAGE_BYTES = 2**31 - 1  # Protobuf's own bound on a graph, meta graph or SavedModel file.
MESSAGE_DEPTH = 100  # Nested messages in a text file. Protobuf has the same bound for binary ones.
TENSOR_RANK = 32
CONSTANT_BYTES = 2**34  # A constant, which a few bytes can describe by repeating one value.
TABLE_BLOCK_BYTES = 2**31  # One block of a checkpoint's table, once decompressed.
TABLE_KEY_BYTES = 2**16
OP_OUTPUTS = 2**16
BLOCK_DEPTH = 64  # Loops, branches and function calls inside one another.
INLINED_NODES = 2**21  # The nodes that a graph's function calls may expand to.

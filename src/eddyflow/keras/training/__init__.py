"""`Model`: compiling a network into a loss and metrics, and the loops that feed it."""

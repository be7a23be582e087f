"""Running plans on the XLA back end, with what it cannot take left to the CPU. Importing a module here loads JAX."""

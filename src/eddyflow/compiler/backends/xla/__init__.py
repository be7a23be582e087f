"""The XLA back end: the core IR as a JAX function. Only `settings` can be imported without JAX."""

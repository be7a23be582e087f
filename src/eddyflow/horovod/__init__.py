"""Horovod's API on mpi4py. Under `eddyflow run`, `import horovod` gives this package."""

__version__ = "0.28.1"  # The version whose names and arguments this follows.

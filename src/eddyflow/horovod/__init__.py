"""Horovod's API on mpi4py. Under `eddyflow run`, `import horovod` gives this package."""

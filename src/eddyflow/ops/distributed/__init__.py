"""Collectives among the processes of an MPI job."""

"""SPMD partitioning: running a whole loop once for each part of its batch, so that threads meet only at its end."""

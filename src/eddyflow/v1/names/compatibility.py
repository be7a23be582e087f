"""Version switches and other names that exist so that old programs run."""

from eddyflow.v1.names import export

export("v1", "v1=", "compat")

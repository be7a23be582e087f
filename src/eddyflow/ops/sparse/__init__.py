"""Ops on sparse tensors, each of which arrives as three inputs: coordinates, values and a dense shape."""

from eddyflow.ops.sparse import arithmetic, contrib_crosses, crosses, layout, sets  # noqa: F401

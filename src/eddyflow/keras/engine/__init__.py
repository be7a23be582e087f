"""Layers, the records of their calls, and the networks that those records form."""

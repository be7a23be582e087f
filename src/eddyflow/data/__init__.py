"""Input pipelines.

A dataset op builds one node of a tree (`nodes`). When an iterator is initialised, the tree is rewritten (`rewrites`)
and each node gets a cursor (`cursors`). Cursors pass *blocks* of elements, so that Python's cost is paid for each
block and not for each element, and `functions` applies a user's function to a whole block.
"""

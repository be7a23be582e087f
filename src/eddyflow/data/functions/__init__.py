"""Applying a dataset's function to a block of elements at once.

The function's plan is cut into *stages* (`schedule`). A step with a rule in `rules` runs once for the whole block.
Others run for each element, on several threads if the values are large. The numeric steps at the end become one
compiled loop over the block once they are hot (`fusing`). Random ops get their counters as arguments (`draws`), so a
function uses no state of the session, and its draws depend on the element's position and not on the threads.
"""

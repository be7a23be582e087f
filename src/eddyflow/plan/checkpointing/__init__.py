"""Gradients of loops in bounded memory, by checkpointing and recomputation (Griewank and Walther, 2000).

The graph always describes whole tapes. `guard_tapes` makes a plan stop when they pass a budget, and
`bound_tapes` rewrites a plan to recompute them one segment at a time. Both give ordinary steps, so every back end
runs them.
"""

from eddyflow.plan.checkpointing.budget import tape_budget
from eddyflow.plan.checkpointing.guards import guard_tapes, is_guard
from eddyflow.plan.checkpointing.segments import bound_tapes

__all__ = ["bound_tapes", "guard_tapes", "is_guard", "tape_budget"]

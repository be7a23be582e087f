"""From fetches and feeds to a pruned, ordered program. What runs, and in what order, is decided here for both tiers."""

from eddyflow.plan.emit import make_plan
from eddyflow.plan.steps import Apply, Arm, BranchStep, IsSet, LoopStep, Plan, Read, Record, Step, Write, walk

__all__ = [
    "Apply",
    "Arm",
    "BranchStep",
    "IsSet",
    "LoopStep",
    "Plan",
    "Read",
    "Record",
    "Step",
    "Write",
    "make_plan",
    "walk",
]

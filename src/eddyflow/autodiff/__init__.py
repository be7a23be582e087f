"""Reverse-mode differentiation. It adds ordinary ops to the graph, so its result can be differentiated again."""

from eddyflow.autodiff.rematerialization import mark_for_recomputation
from eddyflow.autodiff.rules import REGISTERED
from eddyflow.autodiff.walk import gradients

__all__ = ["REGISTERED", "gradients", "mark_for_recomputation"]

"""The sizes of a model's variables and outputs."""

from __future__ import annotations

from typing import Any


def tensor_description(var: Any) -> str:
    """A tensor's dtype and static shape as short text."""
    return f"({var.dtype.name} {'x'.join(map(str, var.shape.dims or ()))})"


def analyze_ops(graph: Any, print_info: bool = False) -> int:
    """The total number of elements in the outputs of a graph's ops, with a line printed for each on request."""
    total = 0
    for op in graph.get_operations():
        size = sum(output.shape.num_elements() or 0 for output in op.outputs)
        total += size
        if print_info:
            print(op.name, "\t->", ", ".join(map(tensor_description, op.outputs)), f"[{size}]")
    return total


def analyze_vars(variables: Any, print_info: bool = False) -> tuple[int, int]:
    """The number of values in all, and of bytes."""
    counts = [(var, var.shape.num_elements() or 0) for var in variables]
    total, total_bytes = sum(count for _, count in counts), sum(count * var.dtype.size for var, count in counts)
    if print_info:
        for var, count in counts:
            print(var.name, tensor_description(var), f"[{count}, bytes: {count * var.dtype.size}]")
        print(f"Total size of variables: {total}\nTotal bytes of variables: {total_bytes}")
    return total, total_bytes

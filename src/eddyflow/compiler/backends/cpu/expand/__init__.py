"""Expanding the high-level nodes into the loops, views and contractions that suit a CPU.

for i < n { y = matmul(x[i], w) }    =>    p = reshape(view(w))  # Packed into panels, once.
                                           for i < n { y = contract(view(x), view(p)) }
"""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.backends.cpu.expand import convolution
from eddyflow.compiler.backends.cpu.expand.matmul import Planning, matmul
from eddyflow.compiler.backends.cpu.expand.scans import scan
from eddyflow.compiler.backends.cpu.expand.sorting import top_k
from eddyflow.compiler.backends.cpu.memoize import Weights
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import builder, high_level
from eddyflow.compiler.ir.nodes import Node, Program, Reshape
from eddyflow.compiler.ir.values import Value


def expand_high_level(program: Program, target: Target, threads: int) -> None:
    if any(isinstance(node, high_level.HighLevel) for node in program.all_nodes()):
        planning = Planning(target, Weights(program), threads)
        builder.rewrite(program, lambda node: _expanded(node, planning))


def _expanded(node: Node, planning: Planning) -> Sequence[Value] | None:
    match node:
        case high_level.MatMul():
            return [matmul(node.a, node.b, planning)]
        case high_level.Convolution():
            return [convolution.forward(node, planning)]
        case high_level.ConvolutionToInput():
            return [convolution.to_input(node, planning)]
        case high_level.ConvolutionToFilter():
            return [convolution.to_filter(node, planning)]
        case high_level.Scan():
            return [scan(node.fn, node.x, node.axis, node.exclusive, node.reverse)]
        case high_level.TopK():
            return top_k(node.x, node.out.shape[-1])
        case Reshape(x=Value(node=Reshape(x=source)) as x) if node.is_pure and source.region is x.region:
            node.x = source  # An expansion often ends in a reshape, and two in a row are one.
    return None

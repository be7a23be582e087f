"""How much of a compiled plan threads can share, counted and not timed, so that any machine can tell."""

from __future__ import annotations

import math

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.codegen.buffers import Unit
from eddyflow.compiler.ir.nodes import Node, Region, While


def serial_cycles(unit: Unit, threads: int) -> float:
    """The estimated work on the thread that has most. It allows nothing for meeting or for memory's bandwidth."""

    def of_region(region: Region) -> float:
        return sum(map(of_node, region.nodes))

    def of_node(node: Node) -> float:
        if node in unit.threaded:
            parts = max(unit.threaded[node], 1)
            return unit.liveness.work(node) * math.ceil(parts / threads) / parts
        if isinstance(node, While):
            return (2 + sum(map(of_region, node.regions))) * cost_model.trips(node)
        return 1 + max(map(of_region, node.regions)) if node.regions else unit.liveness.work(node)

    return of_region(unit.fusion.root)


def speedup_bound(unit: Unit, threads: int) -> float:
    return serial_cycles(unit, 1) / serial_cycles(unit, threads)

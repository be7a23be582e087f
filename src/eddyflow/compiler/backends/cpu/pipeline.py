"""From the IR as it was built to a schedule that code can be written from."""

from eddyflow.compiler.backends.cpu import gemm_rewrites
from eddyflow.compiler.backends.cpu.destination_passing import place_results
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion
from eddyflow.compiler.backends.cpu.fusion.sibling import group_maps
from eddyflow.compiler.backends.cpu.layout.choice import turn_loops
from eddyflow.compiler.backends.cpu.partition.rewrite import split_loops
from eddyflow.compiler.backends.cpu.schedule import drop_safe_marks, sink_updates
from eddyflow.compiler.backends.cpu.target import usable_cores
from eddyflow.compiler.ir.nodes import Region
from eddyflow.compiler.passes.dce import prune


def optimize(root: Region) -> Fusion:
    prune(root)
    if any(node.op == "while" for node in root.all_nodes()):
        drop_safe_marks(root)
        place_results(root)
        gemm_rewrites.drop_unused_columns(root)
        turn_loops(root)
        prune(root)
        split_loops(root, max(usable_cores(), 2))
        prune(root)
    gemm_rewrites.accumulate_products(root)
    gemm_rewrites.batch_shallow_products(root)
    prune(root)
    sink_updates(root)
    fusion = Fusion(root)
    group_maps(fusion)
    return fusion

"""The CPU's passes, in their order."""

from __future__ import annotations

from functools import partial

from eddyflow.compiler import debug
from eddyflow.compiler.backends.cpu import gemm_rewrites
from eddyflow.compiler.backends.cpu.destination_passing import pass_destinations
from eddyflow.compiler.backends.cpu.expand import expand_high_level
from eddyflow.compiler.backends.cpu.fusion.epilogue import fuse_epilogues
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion
from eddyflow.compiler.backends.cpu.fusion.sibling import fuse_siblings
from eddyflow.compiler.backends.cpu.layout.choice import assign_layouts
from eddyflow.compiler.backends.cpu.memoize import memoize_weights
from eddyflow.compiler.backends.cpu.partition.reductions import split_reductions
from eddyflow.compiler.backends.cpu.partition.rewrite import partition_loops
from eddyflow.compiler.backends.cpu.schedule import sink_updates
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.passes import Pass, run_passes
from eddyflow.compiler.passes.batching import batch_iterations
from eddyflow.compiler.passes.dce import eliminate_dead_code
from eddyflow.compiler.passes.read_checks import drop_read_checks

# Several passes count a value's users, so dead code goes before them. Lowering leaves much of it, as does expansion.
DCE = Pass("dce", eliminate_dead_code, is_required=True)
DCE_OF_LOOPS = Pass("dce", eliminate_dead_code, needs_loop=True, is_required=True)


def passes(target: Target, threads: int) -> list[Pass]:
    threads = max(threads, 2)  # Two parts cost one thread little, and it then gives the same bits as two.
    return [
        DCE,
        # A mark is an effect, which would keep the passes below from touching its loop.
        Pass("drop_read_checks", drop_read_checks, needs_loop=True),
        Pass("batch_iterations", batch_iterations, needs_loop=True),
        # Nothing after this knows a high-level node.
        Pass("expand", partial(expand_high_level, target=target, threads=threads), is_required=True),
        DCE,
        # These two match what lowering built, before layouts and parts put views in between.
        Pass("pass_destinations", pass_destinations, needs_loop=True),
        Pass("narrow_products", gemm_rewrites.narrow_products, needs_loop=True),
        # Partitioning keeps rows long, so it has to see the final order of the axes.
        Pass("assign_layouts", partial(assign_layouts, target=target), needs_loop=True),
        DCE_OF_LOOPS,
        Pass("partition_loops", partial(partition_loops, threads=threads), needs_loop=True),
        DCE_OF_LOOPS,
        # After layouts and partitioning, which know no addend. The next pass looks for one.
        Pass("fuse_addends", gemm_rewrites.fuse_addends),
        Pass("batch_shallow_products", gemm_rewrites.batch_shallow_products, needs_loop=True),
        Pass("split_reductions", partial(split_reductions, threads=threads)),
        # After every pass that looks for a product's packed operand, which this hides in a branch.
        Pass("memoize_weights", memoize_weights),
        DCE,
        # Last, as fusion and buffers depend on the final order of the nodes.
        Pass("sink_updates", sink_updates),
    ]


def optimize(program: Program, target: Target, threads: int) -> Fusion:
    """Run the passes, and then decide what each kernel computes."""
    run_passes(program, passes(target, threads))
    with debug.timed("fusion"):
        fusion = Fusion(program)
        fuse_epilogues(fusion)
        fuse_siblings(fusion)
    return fusion

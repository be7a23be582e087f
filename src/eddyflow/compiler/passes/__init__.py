"""From the IR as it was built to a schedule that code can be written from."""

from eddyflow.compiler.core.ir import Region
from eddyflow.compiler.passes import products
from eddyflow.compiler.passes.fusion import Fusion
from eddyflow.compiler.passes.grouping import group_maps
from eddyflow.compiler.passes.orders import turn_loops
from eddyflow.compiler.passes.placing import place_results
from eddyflow.compiler.passes.pruning import prune
from eddyflow.compiler.passes.rewrites import drop_safe_marks, sink_updates
from eddyflow.compiler.passes.splitting import split_loops
from eddyflow.compiler.target import usable_cores


def optimize(root: Region) -> Fusion:
    prune(root)
    if any(node.op == "while" for node in root.all_nodes()):
        drop_safe_marks(root)
        place_results(root)
        products.drop_unused_columns(root)
        turn_loops(root)
        prune(root)
        split_loops(root, max(usable_cores(), 2))
        prune(root)
    products.accumulate_products(root)
    products.batch_shallow_products(root)
    prune(root)
    sink_updates(root)
    fusion = Fusion(root)
    group_maps(fusion)
    return fusion

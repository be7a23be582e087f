"""From the IR as it was built to a schedule that code can be written from."""

from eddyflow.compiler.core.ir import Region
from eddyflow.compiler.passes.fusion import Fusion
from eddyflow.compiler.passes.pruning import prune
from eddyflow.compiler.passes.rewrites import accumulate_products, drop_safe_marks, sink_updates
from eddyflow.compiler.passes.splitting import split_loops
from eddyflow.compiler.target import usable_cores


def optimize(root: Region) -> Fusion:
    prune(root)
    drop_safe_marks(root)
    split_loops(root, max(usable_cores(), 2))
    prune(root)
    accumulate_products(root)
    sink_updates(root)
    return Fusion(root)

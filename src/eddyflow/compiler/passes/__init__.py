"""From the IR as it was built to a schedule that code can be written from."""

from eddyflow.compiler.core.ir import Region
from eddyflow.compiler.passes.fusion import Fusion
from eddyflow.compiler.passes.pruning import prune
from eddyflow.compiler.passes.rewrites import accumulate_products, sink_updates


def optimize(root: Region) -> Fusion:
    prune(root)
    accumulate_products(root)
    sink_updates(root)
    return Fusion(root)

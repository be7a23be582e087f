"""Check that TensorFlow opens our files and that we open its.

Usage: run.py TENSORFLOW_1_15_PYTHON TENSORFLOW_2_PYTHON
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from eddyflow.formats import nodes, protos
from eddyflow.formats.graph_export.own_ops import EXPANSIONS, HOST_ONLY
from eddyflow.graph import definition
from eddyflow.ops.expansions import Expansion

HERE = Path(__file__).parent
# Export rewrites these ops. TensorFlow 1.15 refuses the "Batch" ones as outdated, and lacks the last four.
UNCHECKED = {
    *EXPANSIONS,
    *HOST_ONLY,
    *"""If LoopIndex LoopParam MarkRead ReadMarks Tape ValueRead While VarHandleOp
    VarIsInitializedOp ApplyAdamWithAmsgrad ApplyKerasMomentum SparseApplyKerasMomentum BatchFFT BatchFFT2D BatchFFT3D
    BatchIFFT BatchIFFT2D BatchIFFT3D BatchMatrixBandPart HorovodAllgather HorovodAllreduce HorovodBroadcast
    HorovodJoin Ndtri""".split(),
}
# These differ in ways that show only in a function that uses a rare output, or in an export of an old imported op.
UNCHECKED |= set(
    """BiasAddV1 FusedBatchNormGrad FusedBatchNormGradV2 NonMaxSuppression NonMaxSuppressionWithOverlaps
    ReaderNumRecordsProducedV2 ReaderNumWorkUnitsCompletedV2""".split()
)
# These are TensorFlow 2's. A graph holds one only if it was imported from there.
UNCHECKED |= set(
    """ParseExampleV2 ParseSequenceExampleV2
    ExtractGlimpseV2 ImageProjectiveTransformV3 ResourceScatterNdMax ResourceScatterNdMin ScatterNdMax ScatterNdMin
    SparseCrossV2 StatelessRandomGetKeyCounter StatelessRandomNormalV2 StatelessRandomUniformFullInt
    StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2 StatelessRandomUniformV2
    StatelessTruncatedNormalV2""".split()
)
UNCHECKED |= {name for name, op in definition.all_definitions().items() if isinstance(op, Expansion)}  # In no graph.


def run(label, *command):
    print(f"== {label}", flush=True)
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONWARNINGS": "ignore"}
    return subprocess.run([str(part) for part in command], env=environment).returncode == 0


def main(peer, new_peer):
    ours, exchange = [sys.executable, "-m", "eddyflow", "run"], HERE / "exchange.py"
    with tempfile.TemporaryDirectory() as scratch:
        ops = [nodes.type_def(name, op) for name, op in definition.all_definitions().items() if name not in UNCHECKED]
        Path(scratch, "ops").write_bytes(protos.OpList(op=ops).SerializeToString())
        passed = [
            run("TensorFlow checks our op signatures", peer, HERE / "signatures.py", f"{scratch}/ops"),
            run("eddyflow writes", *ours, exchange, "write", f"{scratch}/ours"),
            run("TensorFlow reads", peer, exchange, "read", f"{scratch}/ours"),
            run("TensorFlow 2 loads the SavedModels", new_peer, HERE / "tensorflow2.py", f"{scratch}/ours"),
        ]
        passed += [
            run("eddyflow writes tf.keras's files", *ours, HERE / "keras_files.py", "write", f"{scratch}/our_keras"),
            run("TensorFlow reads them", peer, HERE / "keras_files.py", "read", f"{scratch}/our_keras"),
            run("TensorFlow writes tf.keras's files", peer, HERE / "keras_files.py", "write", f"{scratch}/keras"),
            run("eddyflow reads them", *ours, HERE / "keras_files.py", "read", f"{scratch}/keras"),
        ]
        for style in ("dataflow", "functional"):
            passed += [
                run(f"TensorFlow writes {style} loops", peer, exchange, "write", f"{scratch}/{style}", style),
                run("eddyflow reads", *ours, exchange, "read", f"{scratch}/{style}", style),
            ]
    return not all(passed)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not all(map(os.path.exists, sys.argv[1:])):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))

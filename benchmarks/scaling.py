"""Throughput of LSTM training on one single-threaded rank and on several, each with a batch of its own.

python benchmarks/scaling.py [--ranks 2] [--steps 100]
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

BATCH, LENGTH, FEATURES, UNITS = 32, 100, 64, 128
# The network that the estimate assumes: 10 Gbit/s Ethernet.
BYTES_PER_SECOND, LATENCY = 1.25e9, 50e-6


def train(steps):
    """One rank's work. Rank 0 prints the seconds that a step takes, and the bytes of one set of gradients."""
    import numpy as np

    import eddyflow.horovod.tensorflow as hvd
    import eddyflow.v1 as tf

    hvd.init()
    batch = np.random.RandomState(hvd.rank()).randn(BATCH, LENGTH, FEATURES).astype(np.float32)
    x = tf.placeholder(tf.float32, batch.shape)
    loss = tf.reduce_mean(tf.square(tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(UNITS), x, dtype=tf.float32)[0]))
    step = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.01)).minimize(loss)
    with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1)) as session:
        session.run(tf.global_variables_initializer())
        session.run(hvd.broadcast_global_variables(0))
        for _ in range(2):  # The first round warms up.
            start = time.perf_counter()
            for _ in range(steps):
                session.run([loss, step], {x: batch})
            seconds = (time.perf_counter() - start) / steps
    if hvd.rank() == 0:
        print(json.dumps([seconds, sum(v.shape.num_elements() * v.dtype.size for v in tf.trainable_variables())]))


def launch(ranks, steps):
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["mpiexec", "-n", str(ranks), sys.executable, __file__, "--worker", "--steps", str(steps)]
    output = subprocess.check_output(command, env={**os.environ, **one_thread, "PATH": path}, text=True)
    return json.loads(output.splitlines()[-1])


def exchange_seconds(hosts, size):
    """A reduce-scatter and an allgather of `size` bytes, after the round in which ranks compare their plans."""
    return 2 * (hosts - 1) / hosts * size / BYTES_PER_SECOND + 3 * math.log2(hosts) * LATENCY


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="launches of each size; the median counts")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return train(options.steps)
    rounds = [[launch(ranks, options.steps) for ranks in (1, options.ranks)] for _ in range(options.rounds)]
    alone, together = (statistics.median(seconds for seconds, _ in column) for column in zip(*rounds))
    size = rounds[0][0][1]
    print("| Ranks | Step | Sequences per second | Speed-up |\n|---|---|---|---|")
    for ranks, seconds in ((1, alone), (options.ranks, together)):
        print(f"| {ranks} | {seconds * 1e3:.1f} ms | {ranks * BATCH / seconds:,.0f} | {ranks * alone / seconds:.2f} |")
    for hosts in (16, 256):
        extra = exchange_seconds(hosts, size)
        print(
            f"Estimate for {hosts} hosts and {size:,} bytes of gradients: {extra * 1e3:.1f} ms of exchange a step, "
            f"a speed-up of {hosts * alone / (alone + extra):.0f}."
        )


if __name__ == "__main__":
    main()

"""Single parts of the engine, each against a yardstick timed in the same run.

python benchmarks/parts.py [--peers PYTHON] [start threads products large_graphs]
"""

import argparse
import json
import os
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from run import default_peers

import eddyflow.v1 as tf

LARGE_GRAPHS = str(Path(__file__).parent / "workloads" / "large_graphs.py")


def best(action):
    """The fewest seconds of many calls. The pause lets the threads of whatever ran before go to sleep."""
    time.sleep(0.3)
    return min(timeit.repeat(action, number=1, repeat=30))


def start(_):
    def seconds(module):
        code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
        return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9))

    ours, numpy = seconds("eddyflow.v1"), seconds("numpy")
    print(f"import eddyflow.v1: {ours * 1e3:.0f} ms, {ours / numpy:.2f} times the time of import numpy")


def threads(_):
    rows, weights = tf.placeholder(tf.float32, [64, 1, 64]), tf.random.stateless_normal([64, 64], [1, 2]) / 8
    mapped = tf.map_fn(lambda row: tf.foldl(lambda h, _: tf.tanh(h @ weights + row), tf.range(2000), row), rows)
    seconds = []
    for count in (1, 2):
        with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=count)) as session:
            seconds.append(best(partial(session.run, mapped, {rows: np.ones([64, 1, 64], np.float32)})))
    one, two = seconds
    print(f"map_fn: {one * 1e3:.1f} ms on one thread, {two * 1e3:.1f} ms on two: {one / two:.2f} times as fast")


def products(_):
    print("| Product, float32 | eddyflow, GFLOP/s | NumPy, GFLOP/s |\n|---|--:|--:|")
    for m, k, n in [(256, 256, 256), (1000, 1000, 1000), (700, 200, 10000), (32, 2048, 2048), (1, 2048, 2048)]:
        a, b = np.ones([m, k], np.float32), np.ones([k, n], np.float32)
        left, right = tf.placeholder(tf.float32, a.shape), tf.placeholder(tf.float32, b.shape)
        with tf.Session() as session:
            actions = partial(session.run, left @ right, {left: a, right: b}), partial(np.matmul, a, b)
            rates = " | ".join(f"{2e-9 * m * k * n / best(action):.0f}" for action in actions)
        print(f"| {m} × {k} × {n} | {rates} |")


def large_graphs(peers):
    print("| Graph | Engine | Ops | First result, s | Longest run, s | Warm run, ms |\n|---|---|--:|--:|--:|--:|")
    engines = {"eddyflow": [sys.executable, "-m", "eddyflow", "run"], "TensorFlow": [peers or default_peers()]}
    settings = dict(os.environ, EDDYFLOW_MODE="auto", EDDYFLOW_CACHE="")
    for name in ("unrolled_lstm", "transformer"):
        for engine, command in engines.items():
            done = subprocess.run([*command, LARGE_GRAPHS, name], env=settings, capture_output=True, check=True)
            ops, first, longest, warm = json.loads(done.stdout).values()
            print(f"| `{name}` | {engine} | {ops:,} | {first:.2f} | {longest:.2f} | {warm * 1e3:.1f} |")


def main():
    parts = {part.__name__: part for part in (start, threads, products, large_graphs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(parts))
    parser.add_argument("--peers")
    args = parser.parse_args()
    os.environ["EDDYFLOW_MODE"] = "compile"
    for name in args.names:
        parts[name](args.peers)


if __name__ == "__main__":
    main()

"""Time frozen recurrent networks and a large checkpoint. Run it on each engine and compare:

    eddyflow run benchmarks/files.py [--gigabytes 1] [FROZEN.pb ...]
    PYTHON_WITH_TENSORFLOW_1_15 benchmarks/files.py [--gigabytes 1] [FROZEN.pb ...]

The graphs are those of ARM's ML-KWS-for-MCU, such as LSTM_S.pb and GRU_S.pb, fed with features past their audio ops.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time

import numpy as np
import tensorflow as tf


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def frozen_graph(path):
    with tf.Session(graph=tf.Graph()) as session, open(path, "rb") as file:
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
        feed = {"Mfcc:0": np.sin(np.arange(250, dtype=np.float32)).reshape(1, 25, 10)}
        times = [seconds(session.run, "labels_softmax:0", feed) for _ in range(2000)]
    print(
        f"{os.path.basename(path)}: {statistics.median(times[1000:]) * 1e6:.0f} us per run once warm, "
        f"{sum(times):.2f} s for all {len(times)} runs"
    )


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def checkpoint(gigabytes, folder):
    with tf.Session(graph=tf.Graph()) as session, tempfile.TemporaryDirectory(dir=folder) as scratch:
        # Initialised one by one, so that the peak before saving is little more than the variables themselves.
        variables = [tf.Variable(tf.fill([int(gigabytes * 2**28 / 32)], float(number))) for number in range(32)]
        saver = tf.train.Saver(max_to_keep=1)
        for variable in variables:
            session.run(variable.initializer)
        before = peak_megabytes()
        saves = [seconds(saver.save, session, os.path.join(scratch, "model"), step) for step in range(3)]
        growth = peak_megabytes() - before
        restores = [seconds(saver.restore, session, saver.last_checkpoints[-1]) for _ in range(3)]
    print(
        f"{gigabytes} GiB checkpoint: save {statistics.median(saves):.2f} s, "
        f"restore {statistics.median(restores):.2f} s, peak memory grew by {growth:.0f} MiB while saving"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*")
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--folder", help="where to write the checkpoint")
    options = parser.parse_args()
    checkpoint(options.gigabytes, options.folder)
    for graph in options.graphs:
        frozen_graph(graph)

"""Check the numbers of the CPU's cost model on this machine.

    python benchmarks/costs.py [--gigahertz F] [CONSTANT ...]

First the two costs that can be timed directly are measured. Then each constant is halved and doubled in turn, and the
loop workloads whose code changes are timed against their usual code, alternately. A ratio above 1 is slower.
"""

import argparse
import os
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

os.environ.update(EDDYFLOW_MODE="compile", EDDYFLOW_CACHE="")
sys.path[:0] = [str(Path(__file__).parent / "workloads"), str(Path(__file__).parent.parent / "tools")]

from compare_llvm import llvm_text  # noqa: E402
from measure import LOOPS  # noqa: E402

import eddyflow  # noqa: E402
import eddyflow.v1 as tf  # noqa: E402
from eddyflow.compiler.backends.cpu import cost_model  # noqa: E402
from eddyflow.compiler.backends.cpu.target import host_target  # noqa: E402


def runner(fetches, feed, threads=0):
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    session.run(tf.global_variables_initializer())
    session.run(fetches, feed)
    return lambda: session.run(fetches, feed)


def least_times(*runs, seconds=0.2):
    found, end = [[] for _ in runs], time.perf_counter() + seconds
    while time.perf_counter() < end or len(found[0]) < 5:
        for run, times in zip(runs, found):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return [min(times) for times in found]


def repeated(step, size, count):
    x = tf.placeholder(tf.float32, [size])
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(x)), [0, x])[1], {x: np.full(size, 0.5)}


def measure_directly(gigahertz):
    cycles, vectors = gigahertz * 1e9, 2048 // host_target().lanes(np.dtype("f4"))
    for name, step in {"tanh": tf.tanh, "exp": lambda x: tf.exp(-x), "sqrt": tf.sqrt}.items():
        (seconds,) = least_times(runner(*repeated(step, 2048, 2000), threads=1))
        print(f"COSTLY_VECTOR: {name} takes {seconds * cycles / 2000 / vectors:.1f} cycles a vector")
    # Reversed, each thread's half of the result is what the other thread reads next.
    loop = repeated(lambda x: tf.tanh(x[::-1]), 2**15, 200)
    alone, shared = least_times(runner(*loop, threads=1), runner(*loop, threads=2))
    print(f"MEETING: two threads take {(shared - alone / 2) * cycles / 200:,.0f} cycles more than half of one's time")


@contextmanager
def scaled(name, factor):
    """The constant is changed in every module that has imported it too."""
    old = getattr(cost_model, name)
    with ExitStack() as stack:
        for module in [module for key, module in sys.modules.items() if key.startswith("eddyflow.compiler.")]:
            if vars(module).get(name) is old:
                stack.enter_context(mock.patch.object(module, name, type(old)(old * factor)))
        yield


def vary(names):
    import graphs

    ratios = {(name, factor): {} for name in names for factor in (0.5, 2)}
    for workload in LOOPS:
        with tf.Graph().as_default():
            fetches, feed = getattr(graphs, workload)()
            text, usual = llvm_text(fetches, feed), runner(fetches, feed)
            for (name, factor), found in ratios.items():
                with scaled(name, factor):
                    if llvm_text(fetches, feed) != text:
                        before, after = least_times(usual, runner(fetches, feed))
                        found[workload] = after / before
    for (name, factor), found in ratios.items():
        figures = ", ".join(f"{workload} {ratio:.2f}" for workload, ratio in found.items())
        print(
            f"{name} x {factor}:",
            f"mean {statistics.geometric_mean(found.values()):.2f}; {figures}" if found else "no change",
        )


def main():
    tunable = [name for name, value in vars(cost_model).items() if name.isupper() and isinstance(value, (int, float))]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[name for name in tunable if name not in ("FINE", "UNKNOWN_SIZE")])
    parser.add_argument("--gigahertz", type=float, default=3.2)
    args = parser.parse_args()
    eddyflow.install()
    measure_directly(args.gigahertz)
    vary(args.names)


if __name__ == "__main__":
    main()

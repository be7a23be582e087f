"""Check the XLA back end on whatever device JAX finds, and print a table.

    python benchmarks/gpu_check.py [--jobs N] [--no-programs] [WORKLOAD ...]

First a sample of the conformance programs runs. Then each workload is timed beside its hand-written JAX twin, if it has
one, and its result is compared with the CPU back end's. A time is the median over half a second, with both engines in
one process, feeding from and fetching to NumPy, and products at float32 precision.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "benchmarks" / "workloads"))

import measure  # noqa: E402

LOOPS = measure.LOOPS + measure.OTHERS + measure.JACOBIANS
MODELS = """resnet50_infer mobilenet_infer bert_infer bert_train resnet20_train unrolled_rnn_train speech_ctc_train
    recommender_train gaussian_process_train""".split()
_PROGRAMS = "compile and (control/ or beyond/ or models/)"
_SECONDS, _TOLERANCE = 0.5, 1e-3


def built(name):
    """The fetches and the feed, in the default graph."""
    import eddyflow

    eddyflow.install()
    import graphs
    import models
    import parts

    if name in LOOPS:
        return getattr(graphs, name)()
    parts._seeds, feed = itertools.count(), {}
    return getattr(models, name)(feed), feed


def twin_of(name):
    import jax
    import jax_models
    import jax_twins
    import parts

    jax.config.update("jax_default_matmul_precision", "highest")
    parts._seeds = itertools.count()
    make = getattr(jax_twins if name in LOOPS else jax_models, name, None)
    return make and make()


def digest(results):
    return float(np.abs(np.asarray(results[0], np.float64)).sum())


def median_time(run):
    found, end = [], time.perf_counter() + _SECONDS
    while len(found) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return statistics.median(found)


def measured(name, everyone, turn):
    """A row of the table. The workloads of one wave compile at once, and then take turns to be timed."""
    import eddyflow.v1 as tf
    from eddyflow.inspect.placement import only_program

    def started(backend):
        with mock.patch.dict(os.environ, EDDYFLOW_BACKEND=backend):
            session = tf.Session()
        session.run(initializer)
        return session

    try:
        with tf.Graph().as_default():
            fetches, feed = built(name)
            initializer = tf.global_variables_initializer()
            session = started("xla")
            begun = time.perf_counter()
            results = {"xla": digest(session.run(fetches, feed))}
            row = {"name": name, "first": time.perf_counter() - begun}
            results["cpu"] = digest(started("cpu").run(fetches, feed))
        for _ in range(3):
            session.run(fetches, feed)
        if twin := twin_of(name):
            results["twin"] = digest(twin())
    finally:
        everyone.wait()
    with turn:
        row.update(ours=median_time(lambda: session.run(fetches, feed)), twin=twin and median_time(twin))
    wrong = [key for key, value in results.items() if not math.isclose(value, results["xla"], rel_tol=_TOLERANCE)]
    row["faults"] = [f"differs from the {key}'s result" for key in wrong]
    if only_program(session, fetches, feed) is None:
        row["faults"].append("is not one XLA program")
    return row


def rows(names, jobs):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        for start in range(0, len(names), jobs):
            wave = names[start : start + jobs]
            everyone, turn = manager.Barrier(len(wave)), manager.Lock()
            with ProcessPoolExecutor(len(wave), context) as pool:
                futures = [pool.submit(measured, name, everyone, turn) for name in wave]
            for name, future in zip(wave, futures):
                yield {"name": name, "faults": [repr(future.exception())]} if future.exception() else future.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(LOOPS + MODELS)}")
    parser.add_argument("--jobs", type=int, default=max(os.cpu_count() // 2, 1), help="processes at a time")
    parser.add_argument("--no-programs", action="store_true", help="leave out the conformance sample")
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*LOOPS, *MODELS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n", flush=True)
    failed = False
    if not options.no_programs:
        tests = ["tests/conformance/test_programs.py", "-k", _PROGRAMS, "-n", str(options.jobs)]
        settings = {**os.environ, "EDDYFLOW_BACKEND": "xla", "JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
        failed = subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], cwd=ROOT, env=settings).returncode != 0
    print(f"\n{'workload':24}{'first run':>11}{'eddyflow':>13}{'JAX':>13}{'ratio':>8}  result")
    ratios = []
    for row in rows(options.workloads or LOOPS + MODELS, options.jobs):
        ours = f"{row['first']:9.1f} s{1e3 * row['ours']:10.3f} ms" if "ours" in row else ""
        twin = ""
        if row.get("twin"):
            ratios.append(row["ours"] / row["twin"])
            twin = f"{1e3 * row['twin']:10.3f} ms{ratios[-1]:8.2f}"
        print(f"{row['name']:24}{ours:24}{twin:21}  {'; '.join(row['faults']) or 'ok'}", flush=True)
        failed = failed or bool(row["faults"])
    if ratios:
        print(f"{'geometric mean':61}{statistics.geometric_mean(ratios):8.2f}")
    sys.exit(failed)


if __name__ == "__main__":
    main()

"""Seconds to build, differentiate and run very large graphs, at a quarter of the full size and at the full size.

    python benchmarks/scale.py [--fraction 1.0] [wide chain branches nested]

Time per op should hardly change between the two sizes.
"""

import argparse
import time

import numpy as np

import eddyflow.v1 as tf

START = np.array([0.1, 0.2, 0.3, 0.4])


def wide(x, size):
    """Four ops for each term of one sum. Like the others, returns y and the true dy/dx."""
    scales = np.linspace(0.0, 1.0, size // 4)
    y = tf.add_n([tf.sin(x * scale) + x for scale in scales])
    return y, (scales * np.cos(np.outer(START, scales)) + 1).sum(1)


def chain(x, size):
    for _ in range(size):
        x = tf.sin(x)
    return x, _slope_of_sines(size)


def branches(x, size):
    going = x[0] > 0
    for _ in range(size):
        x = tf.cond(going, lambda x=x: tf.sin(x), lambda x=x: x)
    return x, _slope_of_sines(size)


def nested(x, size):
    """Loops `size` deep, of two iterations each."""

    def inner(x, depth):
        if not depth:
            return tf.sin(x)
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, inner(x, depth - 1)), [0, x])[1]

    return inner(x, size), _slope_of_sines(2**size)


def _slope_of_sines(count):
    value, slope = START, 1.0
    for _ in range(count):
        value, slope = np.sin(value), slope * np.cos(value)
    return slope


FULL_SIZES = {wide: 200_000, chain: 50_000, branches: 5_000, nested: 10}


def measure(model, size):
    """The op count, and the seconds for building, differentiating, the first run and the second."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float64, START.shape)
        marks = [time.perf_counter()]
        y, slope = model(x, size)
        marks.append(time.perf_counter())
        gradient = tf.gradients(y, x)[0]
        marks.append(time.perf_counter())
        for _ in range(2):
            np.testing.assert_allclose(session.run(gradient, {x: START}), slope, rtol=1e-8)
            marks.append(time.perf_counter())
        return graph.version, np.diff(marks)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=[model.__name__ for model in FULL_SIZES])
    parser.add_argument("--fraction", type=float, default=1.0, help="of the full sizes")
    options = parser.parse_args()
    print("| Graph | Size | Ops | Build | Differentiate | First run | Second run | Microseconds per op |")
    print("|---" * 8 + "|")
    for model, full in FULL_SIZES.items():
        for part in (0.25, 1.0) if model.__name__ in options.models else ():
            size = max(int(full * part * options.fraction), 1)
            ops, seconds = measure(model, size)
            print(
                f"| {model.__name__} | {size:,} | {ops:,} | {' | '.join(f'{s:.2f} s' for s in seconds)} | "
                f"{seconds.sum() / ops * 1e6:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

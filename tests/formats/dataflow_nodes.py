"""Switch/Merge graphs written node by node, as TensorFlow 1 would write them."""

import numpy as np

import eddyflow.v1 as tf
from eddyflow.formats.nodes import make_node

INT, FLOAT = {"T": tf.int32}, {"T": tf.float32}


def const(name, value, *controls):
    value = np.array(value, np.int32 if isinstance(value, int) else np.float32)
    return make_node(name, "Const", controls, value=value, dtype=tf.as_dtype(value.dtype))


def placeholder(name, dtype):
    return make_node(name, "Placeholder", dtype=dtype, shape=())


def counting_loop(frame, start, limit, step):
    """`i = start; while i < limit: i = step(i)`. The nodes in `step` read `FRAME/i` and define `FRAME/stepped`."""
    return [
        make_node(f"{frame}/enter", "Enter", [start], frame_name=frame, **INT),
        make_node(f"{frame}/limit", "Enter", [limit], frame_name=frame, is_constant=True, **INT),
        make_node(f"{frame}/merge", "Merge", [f"{frame}/enter", f"{frame}/next"], N=2, **INT),
        make_node(f"{frame}/less", "Less", [f"{frame}/merge", f"{frame}/limit"], **INT),
        make_node(f"{frame}/more", "LoopCond", [f"{frame}/less"]),
        make_node(f"{frame}/switch", "Switch", [f"{frame}/merge", f"{frame}/more"], **INT),
        make_node(f"{frame}/i", "Identity", [f"{frame}/switch:1"], **INT),
        *step,
        make_node(f"{frame}/next", "NextIteration", [f"{frame}/stepped"], **INT),
        make_node(f"{frame}/exit", "Exit", [f"{frame}/switch"], **INT),
    ]


def nested_loops():
    """While i < n: add 2 to i until it has grown by 3, and square the result if i was over 3."""
    inner = counting_loop(
        "b", "a/i", "a/far", [const("b/two", 2, "^b/i"), make_node("b/stepped", "Add", ["b/i", "b/two"], **INT)]
    )
    return [
        const("zero", 0),
        placeholder("n", tf.int32),
        *counting_loop(
            "a",
            "zero",
            "n",
            [
                const("a/three", 3, "^a/i"),
                make_node("a/far", "Add", ["a/i", "a/three"], **INT),
                *inner,
                make_node("a/late", "Greater", ["a/i", "a/three"], **INT),
                make_node("a/pick", "Switch", ["b/exit", "a/late"], **INT),
                make_node("a/squared", "Square", ["a/pick:1"], **INT),
                make_node("a/stepped", "Merge", ["a/pick", "a/squared"], N=2, **INT),
            ],
        ),
    ]

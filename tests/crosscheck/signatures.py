"""Run on TensorFlow: compare the OpList in the given file with TensorFlow's own ops.

An exported function names its nodes' outputs, and TensorFlow refuses attributes that it does not know. A file from
TensorFlow holds every attribute, and we refuse one that we do not know unless it is a type or is switched off.
"""

import sys

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

dir(tf.contrib.rnn), dir(tf.contrib.seq2seq), dir(tf.contrib.image)  # Loads their ops.
known = op_def_registry.get_registered_ops()
with open(sys.argv[1], "rb") as file:
    ours = op_def_pb2.OpList.FromString(file.read()).op


def differences(op):
    if op.name not in known:
        yield "TensorFlow has no such op"
        return
    theirs = known[op.name]
    mine, wanted = ([arg.name for arg in each.output_arg] for each in (op, theirs))
    if mine != wanted:
        yield f"its outputs are {mine}, not {wanted}"
    if len(op.input_arg) != len(theirs.input_arg):
        yield f"it has {len(op.input_arg)} inputs, not {len(theirs.input_arg)}"
    names = {attr.name for attr in op.attr}
    for name in sorted(names - {attr.name for attr in theirs.attr}):
        yield "TensorFlow lacks the attribute " + name
    for attr in theirs.attr:
        default = attr.default_value
        matters = not attr.HasField("default_value") or default.s or default.i or default.f or default.b
        if matters and attr.name not in names:
            yield "it lacks the attribute " + attr.name


found = [f"{op.name}: {text}" for op in ours for text in differences(op)]
print("\n".join(found + [f"signatures: {len(ours)} ops, {len(found)} differences"]))
sys.exit(bool(found))

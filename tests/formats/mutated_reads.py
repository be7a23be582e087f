"""`mutated_reads.py FOLDER KIND ROUNDS`: read damaged copies of our own files, under caps on memory and time.

Prints how many were read and how many were refused. Any error but a clean one ends it with a traceback.
"""

import logging
import random
import resource
import signal
import sys
from pathlib import Path

from crosscheck import models
from formats.dataflow_nodes import nested_loops

import eddyflow.v1 as tf
from eddyflow.formats import messages, protos
from eddyflow.formats.checkpoints import table
from eddyflow.inspect.show import describe

MEMORY_BYTES, SECONDS_EACH = 3 << 30, 20
CLEAN = (
    ValueError,
    OSError,
    tf.errors.DataLossError,
    tf.errors.NotFoundError,
    tf.errors.InvalidArgumentError,
    tf.errors.UnimplementedError,
)
NUMBERS = [0, 1, -1, 2, 7, 21, 255, 2**31 - 1, -(2**31), 2**40, 2**62]


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice([rng.randbytes(1), rng.randbytes(1), b"", b"\xff" * 9 + b"\x01", b"\xff\xff\xff\xff\x07"])
        data[at : at + rng.choice([1, 1, 1, 1, len(new), 0, len(data)])] = new
    return bytes(data)


def damage_file(rng, path, original):
    path.write_bytes(damage_bytes(rng, original))


def damage_table(rng, path, original):
    """Half the time, damage an entry and keep the checksums right, so that it reaches the code behind them."""
    if rng.random() < 0.5:
        return damage_file(rng, path, original)
    path.write_bytes(original)
    items = [list(item) for item in table.Table(str(path)).items()]
    item, part = rng.choice(items), rng.random() < 0.9
    item[part] = damage_bytes(rng, item[part])
    with path.open("wb") as file:
        table.write_table(file, items)


def damage_nodes(rng, path, original):
    """Keep the file a valid message, but change what its nodes say."""
    meta_graph = protos.MetaGraphDef.FromString(original)
    graph_def = meta_graph.graph_def
    for _ in range(rng.choice([1, 3, 10])):
        bodies = [function.node_def for function in graph_def.library.function]
        nodes = rng.choice(bodies) if bodies and rng.random() < 0.5 else graph_def.node
        node, other = rng.choice(nodes), rng.choice(nodes)
        attr = node.attr[rng.choice(sorted(node.attr) or ["T"])]
        match rng.randrange(8):
            case 0:
                node.op = rng.choice([other.op, "Switch", "Merge", "Enter", "Exit", "NextIteration", "While"])
            case 1:
                node.input[:] = other.input
            case 2:
                node.input.append(rng.choice(["^", ""]) + other.name)
            case 3:
                del node.input[:1]
            case 4:
                attr.i = rng.choice(NUMBERS)
            case 5:
                attr.CopyFrom(other.attr[rng.choice(sorted(other.attr))] if other.attr and other is not node else attr)
            case 6:
                attr.tensor.tensor_shape.dim.add(size=rng.choice(NUMBERS))
            case 7:
                attr.type = rng.randrange(25)
    path.write_bytes(meta_graph.SerializeToString())


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return [reader.get_tensor(name) for name in reader.get_variable_to_shape_map()]


def write_files(folder):
    models.build(tf, lambda tf, x: models.scan(tf, x) + tf.make_template("t", models.branch_in_loop)(tf, x))
    values = [tf.Variable(["a", "bc"]), tf.get_variable("parts", [4, 2], partitioner=tf.fixed_size_partitioner(2))]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver(values, write_version=1).save(session, folder / "v1", write_meta_graph=False)
        tf.train.Saver(values).save(session, folder / "v2")
        x = session.graph.get_tensor_by_name("x:0")
        tf.saved_model.simple_save(session, folder / "served", {"x": x}, {"x": x})
        tf.train.write_graph(tf.graph_util.extract_sub_graph(session.graph_def, ["w/read"]), folder, "graph.pbtxt")
    messages.write_message(folder / "dataflow.meta", protos.MetaGraphDef(graph_def={"node": nested_loops()}))


# The file to damage, how, and what reads it.
KINDS = {
    "index": ("v2.index", damage_table, lambda folder: read_checkpoint(folder / "v2")),
    "data": ("v2.data-00000-of-00001", damage_file, lambda folder: read_checkpoint(folder / "v2")),
    "v1": ("v1", damage_table, lambda folder: read_checkpoint(folder / "v1")),
    "state": ("checkpoint", damage_file, read_checkpoint),
    "meta": ("v2.meta", damage_file, lambda folder: tf.train.import_meta_graph(folder / "v2.meta")),
    "nodes": ("v2.meta", damage_nodes, lambda folder: tf.train.import_meta_graph(folder / "v2.meta")),
    "dataflow": ("dataflow.meta", damage_nodes, lambda folder: tf.train.import_meta_graph(folder / "dataflow.meta")),
    "text": ("graph.pbtxt", damage_file, lambda folder: describe(str(folder / "graph.pbtxt"))),
    "served": ("served/saved_model.pb", damage_file, lambda folder: describe(str(folder / "served"))),
}


def main(folder, kind, rounds):
    logging.disable()
    folder, (name, damage, read), refused = Path(folder), KINDS[kind], 0
    write_files(folder)
    original = (folder / name).read_bytes()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for seed in range(int(rounds)):
        damage(random.Random(seed), folder / name, original)
        signal.alarm(SECONDS_EACH)
        try:
            with tf.Graph().as_default():
                read(folder)
        except CLEAN:
            refused += 1
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(int(rounds) - refused, refused)


if __name__ == "__main__":
    main(*sys.argv[1:])

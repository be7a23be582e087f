"""One small file of each kind that users keep: how it was written, and what is read from it.

`eddyflow run kinds.py FOLDER` writes the files, and `results.json` with what that version reads from them. Each
folder beside this file was written so by the version that it is named for, and is never written again.
"""

import contextlib
import glob
import gzip
import inspect
import json
import os
import pickle
import sys

import numpy as np

import eddyflow
import eddyflow.v1 as tf

X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)
VALUES = {
    "flag": np.array([True, False]),
    "half": np.float16([1.5, -2]),
    "wide": np.int64(2**40),
    "double": np.arange(6.0).reshape(2, 3),
    "text": np.array([b"", b"word"], object),
}


def initialised():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def waves(shape, dtype=None, partition_info=None):
    return np.cos(np.arange(np.prod([int(size) for size in shape]), dtype=np.float32)).reshape(shape)


class Checkpoints:
    def write(self):
        variables = {name: tf.Variable(value) for name, value in VALUES.items()}
        session = initialised()
        tf.train.Saver(variables, write_version=1).save(session, "./v1", write_meta_graph=False)
        tf.train.Saver(variables, sharded=True).save(session, "./v2", write_meta_graph=False)

    def read(self):
        variables = {
            name: tf.Variable(np.zeros_like(value, value.dtype)) for name, value in VALUES.items() if name != "text"
        }
        session, found = tf.Session(), []
        for prefix in ("./v1", tf.train.latest_checkpoint(".")):
            tf.train.Saver(variables).restore(session, prefix)
            found += [session.run(variables), tf.train.load_variable(prefix, "text")]
        return found


class Training:
    """A checkpoint after two steps, from which training goes on as it would have."""

    def loss(self):
        raise NotImplementedError

    def build(self):
        loss = self.loss()
        return loss, tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())

    def write(self):
        step, session = self.build()[1], initialised()
        session.run(step), session.run(step)
        tf.train.Saver().save(session, "./model", write_meta_graph=False)

    def read(self):
        (loss, step), session = self.build(), tf.Session()
        tf.train.Saver().restore(session, "./model")
        return [session.run([loss, step])[0] for _ in range(3)]


class PartitionedSlots(Training):
    def loss(self):
        table = tf.get_variable("table", [5, 3], initializer=waves, partitioner=tf.fixed_size_partitioner(2))
        with tf.variable_scope("head", partitioner=tf.fixed_size_partitioner(2)):
            rows = tf.layers.dense(tf.nn.embedding_lookup(table, [0, 4, 3, 0]) * X, 2, kernel_initializer=waves)
        return tf.reduce_sum(tf.square(rows - 1))


class Banks(Training):
    def loss(self):
        def layer(j, h):
            with tf.variable_scope(f"layer_{eddyflow.index(j, 2)}"):
                return j + 1, tf.tanh(tf.matmul(h, tf.get_variable("w", [3, 3], initializer=waves)))

        return tf.reduce_sum(tf.while_loop(lambda j, h: j < 2, layer, [0, tf.constant(X)])[1] * X)


class Layers(Training):
    def loss(self):
        cell = tf.nn.rnn_cell.LSTMCell(2, initializer=waves)
        states = tf.nn.dynamic_rnn(cell, tf.stack([X, -X]), dtype=tf.float32)[0]
        return tf.reduce_sum(tf.layers.batch_normalization(states, training=True) * X[:, :2])


class Objects:
    def build(self):
        layer, optimizer = tf.layers.Dense(2, kernel_initializer=waves), tf.train.AdamOptimizer(0.1)
        loss = tf.reduce_sum(tf.square(layer(tf.constant(X))))
        step = optimizer.minimize(loss)
        return tf.train.Checkpoint(model=layer, optimizer=optimizer, extra=[tf.Variable(4)]), loss, step

    def write(self):
        checkpoint, _, step = self.build()
        with initialised() as session:
            session.run(step)
            checkpoint.save("./objects")

    def read(self):
        checkpoint, loss, step = self.build()
        with tf.Session() as session:
            checkpoint.restore(tf.train.latest_checkpoint(".")).assert_consumed().run_restore_ops()
            return [session.run([loss, step])[0] for _ in range(3)]


class Graphs:
    """Loops, tapes, lists and row updates are stored with ops of our own."""

    def write(self):
        x, w = tf.placeholder(tf.float32, [None, 3], "x"), tf.get_variable("w", [3, 3], initializer=waves)

        def step(i, h, rows):
            h = tf.cond(i > 0, lambda: tf.tanh(tf.matmul(h, w)), lambda: h) + x[i]
            return i + 1, h, rows.write(i, h[:2])

        rows = tf.while_loop(lambda i, *_: i < 3, step, [0, x, tf.TensorArray(tf.float32, 3)])[2]
        out = tf.identity(rows.stack(), "out")
        grad = tf.identity(tf.gradients(tf.square(out), x)[0], "grad")
        session = initialised()
        tf.train.Saver().save(session, "./model")
        tf.saved_model.simple_save(session, "served", {"x": x}, {"out": out, "grad": grad})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["out"])
        tf.train.write_graph(frozen, ".", "frozen.pb", as_text=False)

    def read(self):
        def restored(session):
            tf.train.import_meta_graph("model.meta").restore(session, "./model")

        def served(session):
            tf.saved_model.load(session, ["serve"], "served")

        def frozen(session):
            with open("frozen.pb", "rb") as file:
                tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")

        found = []
        for load, fetches in ((restored, ["out:0", "grad:0"]), (served, ["out:0", "grad:0"]), (frozen, ["out:0"])):
            with tf.Session(graph=tf.Graph()) as session:
                load(session)
                found += session.run(fetches, {"x:0": X})
        return found


class GraphsWithHostOps:
    def write(self):
        tf.identity(tf.image.decode_image(tf.image.encode_png(np.uint8([[[1], [200]]]))), "pixels")
        tf.identity(tf.data.Dataset.range(3).make_one_shot_iterator().get_next() * 2, "twice")
        tf.train.export_meta_graph("graph.meta", as_text=True)

    def read(self):
        tf.train.import_meta_graph("graph.meta")
        return tf.Session().run(["pixels:0", "twice:0"], {"IteratorGetNext:0": 4})


class KerasModels:
    def build(self):
        layers = tf.keras.layers
        words = layers.Input([3])
        states = layers.GRU(2)(layers.Embedding(4, 2)(words))
        return tf.keras.Model(words, layers.Dense(1)(layers.BatchNormalization()(states)))

    def write(self):
        tf.keras.backend.clear_session()
        model = self.build()
        model.compile("adam", "mse")
        model.train_on_batch(abs(X * 3), X[:, 0])
        model.save("model.h5")
        model.save_weights("weights.h5")

    def read(self):
        tf.keras.backend.clear_session()
        model, fresh = tf.keras.models.load_model("model.h5"), self.build()
        fresh.load_weights("weights.h5")
        return [fresh.predict(abs(X * 3)), [model.train_on_batch(abs(X * 3), X[:, 0]) for _ in range(2)]]


class KerasLayouts:
    """Version 0.1.0 stored nested models layer by layer, HDF5 under any name, and Keras's own optimizer state."""

    def nested(self):
        layers = tf.keras.layers
        inner = [layers.BatchNormalization(input_shape=[3]), layers.Dense(3), layers.BatchNormalization()]
        return tf.keras.Sequential([tf.keras.Sequential(inner), layers.Dense(1)])

    def frozen_first(self):
        """Only the names tell in which order this one's weights are."""
        inner = [tf.keras.layers.Dense(3, trainable=False, input_shape=[3]), tf.keras.layers.Dense(3, "tanh")]
        return tf.keras.Sequential([tf.keras.Sequential(inner)])

    def filled(self, model):
        model.set_weights([0.7 + 0.3 * np.cos(k + waves(each.shape)) for k, each in enumerate(model.get_weights())])
        return model

    def write(self):
        tf.keras.backend.clear_session()
        nested, frozen_first = self.filled(self.nested()), self.filled(self.frozen_first())
        nested.save("nested.h5")
        frozen_first.save_weights("w.ckpt")
        tf.train.Checkpoint(model=nested).write("./objects", tf.keras.backend.get_session())
        for name in ("SGD", "RMSprop"):
            model = self.filled(tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3])]))
            model.compile(getattr(tf.keras.optimizers, name)(0.1), "mse")
            model.train_on_batch(X, X[:, 0])
            model.save(name + ".h5")
        with open("model.pickle", "wb") as file:
            pickle.dump(self.filled(tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=[3])])), file)

    def read(self):
        tf.keras.backend.clear_session()
        nested, restored, frozen_first = self.nested(), self.nested(), self.frozen_first()
        nested.load_weights("nested.h5")
        frozen_first.load_weights("w.ckpt")
        tf.train.Checkpoint(model=restored).restore("./objects").run_restore_ops(tf.keras.backend.get_session())
        with open("model.pickle", "rb") as file:
            models = [tf.keras.models.load_model("nested.h5"), nested, restored, frozen_first, pickle.load(file)]
        trained = [tf.keras.models.load_model(name + ".h5") for name in ("SGD", "RMSprop")]
        losses = [model.train_on_batch(X, X[:, 0]) for model in trained for _ in range(2)]
        return [[model.predict(X) for model in models], losses]


class Pickles:
    def write(self):
        objects = {
            "dtype": tf.float32,
            "shape": tf.TensorShape([None, 3]),
            "sparse": tf.SparseTensorValue([[0]], [2.0], [3]),
            "state": tf.nn.rnn_cell.LSTMStateTuple(1, 2),
            "config": tf.ConfigProto(intra_op_parallelism_threads=3),
            "feature": tf.FixedLenFeature([2], tf.int64),
            "hparams": tf.contrib.training.HParams(rate=0.5),
            "initializer": tf.constant_initializer(2.0),
            "optimizer": tf.train.AdamOptimizer,
            "function": tf.while_loop,
        }
        with open("objects.pickle", "wb") as file:
            pickle.dump(objects, file)

    def read(self):
        with open("objects.pickle", "rb") as file:
            objects = pickle.load(file)
        assert objects["dtype"] is tf.float32 and objects["feature"] == tf.FixedLenFeature([2], tf.int64)
        assert objects["optimizer"] is tf.train.AdamOptimizer and objects["function"] is tf.while_loop
        return [
            objects["shape"].as_list(),
            objects["sparse"].values,
            objects["state"].h,
            objects["config"].intra_op_parallelism_threads,
            objects["hparams"].values(),
            tf.Session().run(objects["initializer"]([2])),
        ]


class PickledNames:
    """Pickle refers to a function or class by where it is defined, so one that moves needs a line in `moved.py`."""

    def walk(self, module, path):
        for name in dir(module):
            member = None if name.startswith("_") else getattr(module, name, None)
            if inspect.ismodule(member) and name not in ("compat", "python", "core", *path):
                yield from self.walk(member, (*path, name)) if member.__name__.startswith("eddyflow.v1") else ()
            elif callable(member):
                yield ".".join((*path, name)), member

    def write(self):
        pickles = {}
        for name, member in self.walk(tf, ()):
            with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
                if b"eddyflow" in (data := pickle.dumps(member)) and pickle.loads(data) is member:
                    pickles.setdefault(data, name)
        with gzip.open("names.pickle.gz", "wb") as file:
            pickle.dump(pickles, file)

    def read(self):
        with gzip.open("names.pickle.gz") as file:
            pickles = pickle.load(file)
        lost = []
        for data, name in pickles.items():
            try:
                assert callable(pickle.loads(data))
            except (ImportError, AttributeError):
                lost.append(name)
        return [len(pickles), " ".join(lost)]


class Records:
    def write(self):
        feature = {"n": tf.train.Feature(int64_list=tf.train.Int64List(value=[3, -4]))}
        for kind in ("", "GZIP", "ZLIB"):
            with tf.io.TFRecordWriter("records" + kind, kind) as writer:
                writer.write(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())

    def read(self):
        kinds = ("", "GZIP", "ZLIB")
        records = [
            tf.data.TFRecordDataset("records" + kind, kind).make_one_shot_iterator().get_next() for kind in kinds
        ]
        return tf.Session().run(tf.parse_example(records, {"n": tf.FixedLenFeature([2], tf.int64)}))


class Events:
    def write(self):
        both = tf.summary.merge([tf.summary.scalar("loss", 0.5), tf.summary.histogram("spread", X)])
        with tf.summary.FileWriter(".", tf.get_default_graph()) as writer:
            writer.add_summary(tf.Session().run(both), 7)
        os.rename(*glob.glob("events.*"), "events.out.tfevents.0")

    def read(self):
        event = list(tf.train.summary_iterator("events.out.tfevents.0"))[-1]
        return [event.step, event.summary.value[0].simple_value, event.summary.value[1].histo.sum_squares]


KINDS = {
    "checkpoints": Checkpoints(),
    "partitioned_slots": PartitionedSlots(),
    "banks": Banks(),
    "layers": Layers(),
    "objects": Objects(),
    "graphs": Graphs(),
    "graphs_with_host_ops": GraphsWithHostOps(),
    "keras": KerasModels(),
    "keras_layouts": KerasLayouts(),
    "pickles": Pickles(),
    "pickled_names": PickledNames(),
    "records": Records(),
    "events": Events(),
}


def leaves(value):
    """The numbers and texts in a result, in order."""
    if isinstance(value, (np.ndarray, np.generic)):
        return [*value.shape, *leaves(value.ravel().tolist())]
    if isinstance(value, dict):
        return leaves(sorted(value.items()))
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value.decode() if isinstance(value, bytes) else value]


def main(root):
    results = {}
    for name, kind in KINDS.items():
        os.makedirs(os.path.join(root, name))
        os.chdir(os.path.join(root, name))
        tf.reset_default_graph()
        kind.write()
        tf.reset_default_graph()
        results[name] = leaves(kind.read())
    with open(os.path.join(root, "results.json"), "w") as file:
        json.dump(results, file)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))

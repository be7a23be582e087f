"""`exchange.py write FOLDER` saves files of every kind, and `exchange.py read FOLDER` checks them.

It runs unchanged on TensorFlow 1.15 and under `eddyflow run`. With `functional` after `write`, TensorFlow builds its
loops as While and If.
"""

import contextlib
import glob
import os
import shutil
import sys
import traceback

import models
import numpy as np
import tensorflow.compat.v1 as tf

VALUES = {
    "flag": np.array([True, False]),
    "half": np.float16([1.5, -2]),
    "small": np.int8([[-3, 4]]),
    "wide": np.int64(2**40),
    "complex": np.complex64([1 + 2j]),
    "double": np.arange(70000.0),
    "text": np.array([b"", b"a\0", "é".encode() * 200], object),
    "empty": np.zeros((0, 2), np.float32),
}


def same(actual, expected):
    for a, b in zip(actual, expected):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=1e-5)


def write_model(folder, model):
    models.build(tf, model)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, folder + "/model")
        graph = session.graph
        tf.saved_model.simple_save(
            session,
            folder + "/served",
            {"x": graph.get_tensor_by_name("x:0")},
            {"out": graph.get_tensor_by_name("out:0")},
        )
        if model is not models.counter_in_loop:
            frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["out"])
            tf.train.write_graph(frozen, folder, "frozen.pb", as_text=False)
        np.savez(folder + "/seen.npz", *models.observe(session))


def read_model(folder, model):
    seen = np.load(folder + "/seen.npz")
    seen = [seen[f"arr_{position}"] for position in range(3)]
    with tf.Session(graph=tf.Graph()) as session:
        tf.train.import_meta_graph(folder + "/model.meta").restore(session, tf.train.latest_checkpoint(folder))
        same(models.observe(session), seen)
    with tf.Session(graph=tf.Graph()) as session:
        signature = tf.saved_model.loader.load(session, ["serve"], folder + "/served").signature_def["serving_default"]
        same([session.run(signature.outputs["out"].name, {signature.inputs["x"].name: models.DATA})], seen)
    with tf.Session(graph=tf.Graph()) as session:
        models.build(tf, model)
        tf.train.Saver().restore(session, folder + "/model")
        same(models.observe(session), seen)
    for path in glob.glob(folder + "/frozen.pb"):
        with tf.Session(graph=tf.Graph()) as session, open(path, "rb") as file:
            graph_def = tf.GraphDef.FromString(file.read())
            same(session.run(tf.import_graph_def(graph_def, {"x:0": tf.constant(models.DATA)}, ["out:0"])), seen)


def write_values(folder):
    variables = {name: tf.Variable(value) for name, value in VALUES.items()}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            tf.train.Saver(variables, sharded=True).save(session, folder + "/v2")
        variables.pop("empty")
        tf.train.Saver(variables, write_version=1).save(session, folder + "/v1")


def read_values(folder):
    for version in ("v1", "v2"):
        stored = {name: value for name, value in VALUES.items() if (version, name) != ("v1", "empty")}
        variables = {name: tf.Variable(value) for name, value in stored.items()}
        with tf.Session() as session:
            tf.train.Saver(variables).restore(session, os.path.join(folder, version))
            np.testing.assert_equal(session.run(variables), stored)


def tracked_objects():
    layer, optimizer = tf.layers.Dense(2, kernel_initializer=tf.ones_initializer()), tf.train.AdamOptimizer(0.1)
    loss = tf.reduce_sum(tf.square(layer(tf.constant(models.DATA))))
    step = optimizer.minimize(loss)
    checkpoint = tf.train.Checkpoint(model=layer, optimizer=optimizer)
    checkpoint.extra = {"a/b": [tf.Variable(4)]}
    return checkpoint, loss, step


def write_objects(folder):
    checkpoint, loss, step = tracked_objects()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        checkpoint.save(folder + "/ckpt")
        session.run(step)
        np.save(folder + "/loss.npy", session.run(loss))


def read_objects(folder):
    checkpoint, loss, step = tracked_objects()
    with tf.Session() as session:
        checkpoint.restore(tf.train.latest_checkpoint(folder)).assert_consumed().run_restore_ops()
        session.run(step)
        same([session.run(loss)], [np.load(folder + "/loss.npy")])


def write_records(folder):
    for kind in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(folder + "/records" + kind, kind) as writer:
            feature = {"n": tf.train.Feature(int64_list=tf.train.Int64List(value=[3, -4]))}
            writer.write(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())
    with tf.Session() as session, tf.summary.FileWriter(folder, session.graph) as writer:
        both = tf.summary.merge([tf.summary.scalar("loss", 0.5), tf.summary.histogram("spread", models.DATA)])
        writer.add_summary(session.run(both), 7)


def read_records(folder):
    for kind in ("", "GZIP", "ZLIB"):
        (record,) = tf.io.tf_record_iterator(folder + "/records" + kind, tf.io.TFRecordOptions(kind))
        assert list(tf.train.Example.FromString(record).features.feature["n"].int64_list.value) == [3, -4]
    event = list(tf.train.summary_iterator(glob.glob(folder + "/events.*")[0]))[-1]
    assert (event.step, event.summary.value[0].simple_value, event.summary.value[1].histo.num) == (7, 0.5, 12)


def pipelines(folder):
    """By name, datasets that use most of the dataset ops."""
    data, extra = tf.data.Dataset, tf.data.experimental
    numbers, scale = data.range(8), tf.placeholder_with_default(np.int64(2), [], "scale")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), 0)
    weight = tf.get_variable("weight", initializer=3.0, use_resource=True)
    features = {"n": tf.VarLenFeature(tf.int64)}
    records = tf.data.TFRecordDataset([folder + "/records"] * 3).map(lambda x: tf.parse_single_example(x, features))
    counting = extra.Reducer(lambda key: key, tf.add, lambda total: total)
    return {
        "mapped": numbers.shuffle(4, seed=1).repeat(2).map(lambda x: x * scale, 2).batch(5).prefetch(1),
        "noisy": numbers.map(lambda x: tf.cond(x > 3, lambda: tf.random_uniform([], seed=1), lambda: weight * 1)),
        "sparse": records.batch(2).map(lambda found: tf.sparse.to_dense(found["n"])),
        "words": tf.data.TextLineDataset(folder + "/lines").map(lambda x: table.lookup(tf.string_split([x]).values)),
        "csv": extra.CsvDataset(folder + "/lines", [[""]]).map(lambda text: tf.strings.length(text)),
        "nested": numbers.interleave(lambda i: data.range(i).map(lambda j: i * j), 2, 2).skip(2).take(9).cache(),
        "windows": numbers.window(3, 2).flat_map(lambda window: window.batch(3)).padded_batch(2, [None]),
        "zipped": data.zip((numbers.shard(2, 1), data.from_tensor_slices([5, 6]).repeat())).map(lambda a, b: b),
        "buckets": numbers.map(tf.range).apply(extra.bucket_by_sequence_length(tf.size, [3], [2, 3])),
        "scanned": numbers.filter(lambda x: x > 1).apply(extra.scan(scale, lambda total, x: (total + x, total))),
        "reduced": numbers.apply(extra.group_by_reducer(lambda x: x % 2, counting)).concatenate(numbers),
        "fused": numbers.apply(extra.map_and_batch(lambda x: x + 1, 3)).apply(extra.unbatch()),
    }


def drained(session, item):
    found = []
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            found += np.ravel(session.run(item)).tolist()
    return found


def write_pipelines(folder):
    write_records(folder)
    with open(folder + "/lines", "w") as file:
        file.write("a b c\nb\n")
    iterators = {name: dataset.make_initializable_iterator() for name, dataset in pipelines(folder).items()}
    tf.group([tf.tables_initializer(), *(each.initializer for each in iterators.values())], name="start_all")
    iterators["once"] = tf.data.Dataset.from_tensor_slices([1, 2]).map(lambda x: -x).make_one_shot_iterator()
    items = {name: tf.identity(iterator.get_next(), "item_" + name) for name, iterator in iterators.items()}
    cached = tf.data.Dataset.range(3).map(lambda i: (i, tf.as_string(i))).cache(folder + "/cache")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run("start_all")
        np.savez(folder + "/elements.npz", **{name: drained(session, item) for name, item in items.items()})
        tf.train.Saver().save(session, folder + "/model")
    with tf.Session() as session:
        drained(session, cached.make_one_shot_iterator().get_next()[0])


def read_pipelines(folder):
    with tf.Session() as session:
        tf.train.import_meta_graph(folder + "/model.meta").restore(session, folder + "/model")
        session.run("start_all")
        for name, expected in np.load(folder + "/elements.npz").items():
            np.testing.assert_allclose(drained(session, f"item_{name}:0"), expected, 1e-6, err_msg=name)
        cached = tf.data.Dataset.range(0).map(lambda i: (i, tf.as_string(i))).cache(folder + "/cache")
        assert drained(session, cached.make_one_shot_iterator().get_next()[1]) == [b"0", b"1", b"2"]


WORDS = np.array(["ash", "elm", "oak"])


def wide_and_deep(folder):
    """Its partitioned variables have slots, and its graph has a table."""
    words = tf.feature_column.categorical_column_with_vocabulary_list("word", WORDS[:2].tolist(), num_oov_buckets=1)
    return tf.estimator.DNNLinearCombinedRegressor(
        folder,
        [words],
        dnn_feature_columns=[tf.feature_column.embedding_column(words, 2)],
        dnn_hidden_units=[3],
        input_layer_partitioner=tf.fixed_size_partitioner(2),
    )


def labelled_words():
    return {"word": tf.constant(WORDS)}, tf.constant([1.0, 2.0, 4.0])


def write_estimator(folder):
    model = wide_and_deep(folder + "/run").train(labelled_words, steps=3)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"word": tf.placeholder(tf.string, [None])})
    model.export_saved_model(folder + "/export", receiver)
    predictions = next(model.predict(labelled_words, yield_single_examples=False))["predictions"]
    shutil.copytree(folder + "/run", folder + "/handed_over")
    with open(folder + "/handed_over/checkpoint", "w") as file:
        file.write('model_checkpoint_path: "model.ckpt-3"')
    loss = model.train(labelled_words, steps=2).evaluate(labelled_words, steps=1)["loss"]
    np.savez(folder + "/seen.npz", predictions=predictions, loss=loss)


def read_estimator(folder):
    seen = np.load(folder + "/seen.npz")
    with tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], *glob.glob(folder + "/export/*")).signature_def["predict"]
        served = session.run(signature.outputs["predictions"].name, {signature.inputs["word"].name: WORDS})
    resumed = wide_and_deep(folder + "/handed_over").train(labelled_words, steps=2)
    same([served, resumed.evaluate(labelled_words, steps=1)["loss"]], [seen["predictions"], seen["loss"]])


def main(action, root, style=""):
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    if style == "functional" and action == "write":
        tf.enable_control_flow_v2()
        tf.enable_resource_variables()
    jobs = [(model.__name__, "model", [model]) for model in models.MODELS]
    jobs += [(kind, kind, []) for kind in ("values", "objects", "records", "pipelines", "estimator")]
    failed = []
    for name, kind, arguments in jobs:
        os.makedirs(os.path.join(root, name), exist_ok=True)
        try:
            with tf.Graph().as_default():
                globals()[action + "_" + kind](os.path.join(root, name), *arguments)
        except Exception:
            failed.append(name)
            print("FAILED", name, traceback.format_exc(limit=-1))
    print(f"{action}: {len(jobs) - len(failed)} of {len(jobs)} passed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

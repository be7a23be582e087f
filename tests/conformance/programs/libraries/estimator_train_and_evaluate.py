"""train_and_evaluate with exporters and early stopping, warm starts, added metrics, and exports that train."""
import os

import numpy as np
import tensorflow as tf
from record import emit, raises

estimator = tf.estimator
WORDS, TARGETS = np.array(["ash", "elm", "oak", "yew"]), np.float32([1, 2, 3, 4])
for path, words in (("old.txt", "ash\nelm\noak\n"), ("new.txt", "yew\noak\nash\n")):
    with open(path, "w") as file:
        file.write(words)


def network(features, labels, mode, params):
    ids = tf.contrib.lookup.index_table_from_file(params["words"], 1).lookup(features["word"])
    table = tf.get_variable("table", [4, 1], initializer=tf.zeros_initializer(), partitioner=tf.fixed_size_partitioner(2))
    y = tf.nn.embedding_lookup(table, ids, "div")[:, 0] + tf.get_variable("bias", initializer=0.5)
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return estimator.EstimatorSpec(mode, {"y": y}, loss, step, {"error": tf.metrics.mean_absolute_error(labels, y)})


def rows(epochs=None):
    return tf.data.Dataset.from_tensor_slices(({"word": WORDS}, TARGETS)).repeat(epochs).batch(4)


receiver = estimator.export.build_raw_serving_input_receiver_fn({"word": tf.placeholder(tf.string, [None])})
config = estimator.RunConfig("run", save_checkpoints_steps=3)
model = estimator.add_metrics(estimator.Estimator(network, config=config, params={"words": "old.txt"}),
                              lambda predictions: {"mean": tf.metrics.mean(predictions["y"])})
exporters = [estimator.LatestExporter("latest", receiver, exports_to_keep=1), estimator.FinalExporter("final", receiver)]
result, exports = estimator.train_and_evaluate(
    model, estimator.TrainSpec(rows, 6), estimator.EvalSpec(lambda: rows(1), exporters=exporters, throttle_secs=0))
emit("result", result)
emit("exports", {name: len(os.listdir("run/export/" + name)) for name in os.listdir("run/export")})
emit("served", tf.contrib.predictor.from_saved_model(exports[1])({"word": WORDS}))
emit("names", model.get_variable_names())

brief = estimator.Estimator(network, "brief", params={"words": "old.txt"})
brief.evaluate(lambda: rows(1))
stop = estimator.experimental.stop_if_lower_hook(brief, "loss", 100.0, run_every_secs=None, run_every_steps=1)
emit("stopped_early", brief.train(rows, [stop], steps=50).get_variable_value("global_step") < 10)

info = estimator.VocabInfo("new.txt", 3, 1, "old.txt", backup_initializer=tf.ones_initializer())
settings = estimator.WarmStartSettings(os.fsdecode(exports[1]) + "/variables/variables", ".*", {"table": info})
warm = estimator.Estimator(network, "warm", params={"words": "new.txt"}, warm_start_from=settings)
emit("warm", [row["y"] for row in warm.predict(lambda: rows(1))])
with raises("unknown_vocabulary", ValueError):
    tf.get_variable("other", [1])
    tf.train.warm_start("run", var_name_to_vocab_info={"table": info})

supervised = estimator.experimental.build_raw_supervised_input_receiver_fn(
    {"word": tf.placeholder(tf.string, [None], "word")}, tf.placeholder(tf.float32, [None], "target"))
plain = estimator.Estimator(network, "run", params={"words": "old.txt"})
folder = plain.experimental_export_all_saved_models("all", {"train": supervised, "eval": supervised, "infer": receiver},
                                                    checkpoint_path="run/model.ckpt-6")
with tf.Session(graph=tf.Graph()) as session:
    signature = tf.saved_model.load(session, ["train"], folder).signature_def["train"]
    feeds = {signature.inputs["word"].name: WORDS, signature.inputs["label"].name: TARGETS}
    session.run(tf.get_collection("saved_model_train_op"), feeds)
    emit("trained_further", [signature.method_name, sorted(signature.outputs), session.run(signature.outputs["loss"].name, feeds)])

"""The feature columns of tf.contrib.layers: values, the order of columns, and the names of variables."""

import tempfile

import numpy as np
import tensorflow as tf
from record import emit

layers = tf.contrib.layers
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("cook\nsmith\nclerk\n")


def sparse(values):
    return tf.SparseTensor([[0, 0], [0, 1], [2, 0]], values, [3, 2])


features = {
    "age": tf.constant([18, 44, 70]),
    "age2": tf.constant([[0.5, 3.0], [1.5, -1.0], [2.0, 2.0]]),
    "colour": sparse(["red", "mauve", "blue"]),
    "shade": tf.constant([["blue", ""], ["red", "red"], ["", ""]]),
    "job": tf.constant([["smith"], ["pilot"], ["cook"]]),
    "town": sparse(["Ely", "Hull", "Rye"]),
    "code": sparse(tf.constant([3, 12, -4], tf.int64)),
    "share": sparse([0.5, 2.0, 3.0]),
}
age, age2 = layers.real_valued_column("age", normalizer=lambda x: x - 1), layers.real_valued_column("age2", 2)
ages, ages2 = layers.bucketized_column(age, [20, 20, 50]), layers.bucketized_column(age2, [0.0, 2.0])
colour, shade = (layers.sparse_column_with_keys(name, ["blue", "red"]) for name in ("colour", "shade"))
job = layers.sparse_column_with_vocabulary_file("job", file.name, 2, 3)
town = layers.sparse_column_with_hash_bucket("town", 7, combiner="sqrtn")
keyed = layers.sparse_column_with_hash_bucket("town", 9, hash_keys=[[1, 2], [3, 4]])
code = layers.sparse_column_with_integerized_feature("code", 5)
weighted = layers.weighted_sparse_column(town, "share")
cross = layers.crossed_column([town, ages2, code], 101)
nested = layers.crossed_column([cross, colour], 13, hash_key=layers.SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY)
deep = [
    age2,
    age,
    ages2,
    ages,
    layers.one_hot_column(keyed),
    layers.one_hot_column(shade),
    layers.one_hot_column(layers.weighted_sparse_column(code, "share")),
    layers.embedding_column(weighted, 2, max_norm=1.0),
    layers.embedding_column(job, 2, trainable=False),
    layers.embedding_column(cross, 1),
    layers.scattered_embedding_column("town", 11, 2, 5),
    *layers.shared_embedding_columns([shade, colour], 2),
]
wide = [age, age2, ages, ages2, colour, job, town, code, weighted, cross, nested]
steps = [layers.real_valued_column("age2"), layers.one_hot_column(code), layers.embedding_column(town, 2)]
results = {
    "deep": layers.input_from_feature_columns(features, deep),
    "wide": layers.weighted_sum_from_feature_columns(features, wide, 2)[0],
    "joint": layers.joint_weighted_sum_from_feature_columns(features, [code, cross, job], 1)[0],
    "steps": layers.sequence_input_from_feature_columns(features, steps),
    "core_deep": tf.feature_column.input_layer(features, deep),
    "core_wide": tf.feature_column.linear_model(features, wide),
    "bag": layers.bow_encoder([[1, 2, 0], [0, 0, 0]], 3, 2),
    "plain_bag": layers.bow_encoder([[1, 2, 0], [0, 0, 0]], 3, 2, sparse_lookup=False),
    "hashes": tf.contrib.slim.sparse_feature_cross([features["town"], features["code"]] * 3, True).values,
}
emit("variables", [f"{v.op.name} {v.shape.as_list()} {v.trainable}" for v in tf.model_variables() if v.name[0] != "l"])
emit(
    "spec",
    sorted(f"{key} {feature.dtype.name}" for key, feature in layers.create_feature_spec_for_parsing(wide).items()),
)
with tf.Session() as session:
    session.run(tf.tables_initializer())
    for variable in tf.global_variables():
        shape = variable.shape.as_list()
        variable.load(np.cos(np.arange(np.prod(shape))).reshape(shape), session)
    for name in sorted(results):
        emit(name, session.run(results[name]))

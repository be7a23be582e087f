"""Feature columns, where stored files or our own errors matter. Their values are among the conformance programs."""

import json

import numpy as np
import pytest

import eddyflow.v1 as tf

IDS = {"a": [[0]], "b": [[2]]}


def shared_layer(make_columns):
    columns = make_columns([tf.feature_column.categorical_column_with_identity(key, 3) for key in "ab"], 2)
    layer = tf.keras.layers.DenseFeatures(columns, name="features")
    return layer, layer({key: tf.constant(ids) for key, ids in IDS.items()})


def test_shared_embeddings_restore_from_their_name_in_the_first_release(tmp_path):
    table = np.arange(6, dtype="float32").reshape(3, 2)
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(table, name="features/a_shared_embedding/embedding_weights").initializer)
        path = tf.train.Saver().save(session, tmp_path / "model")
    layer, values = shared_layer(tf.compat.v2.feature_column.shared_embeddings)
    assert [weight.name for weight in layer.trainable_weights] == ["a_b_shared_embedding:0"]
    with tf.Session() as session:
        tf.train.Saver().restore(session, path)
        assert session.run(values).tolist() == [[0, 1, 4, 5]]


def test_a_layer_with_shared_embeddings_goes_through_json():
    layer, _ = shared_layer(tf.compat.v2.feature_column.shared_embeddings)
    copy = tf.keras.layers.DenseFeatures.from_config(json.loads(json.dumps(layer.get_config())))
    assert copy._feature_columns == layer._feature_columns


def test_embedding_columns_with_the_default_initializer_are_equal():
    ids = tf.feature_column.categorical_column_with_identity("a", 3)
    assert tf.feature_column.embedding_column(ids, 2) == tf.feature_column.embedding_column(ids, 2)


def test_the_keras_linear_model_trains():
    model = tf.python.feature_column.feature_column_v2.LinearModel([tf.feature_column.numeric_column("x")])
    model.compile(tf.keras.optimizers.SGD(0.3), "mse")
    x = np.linspace(-1, 1, 8, dtype="float32")[:, None]
    model.fit({"x": x}, 2 * x + 1, epochs=60, verbose=0)
    assert [each.item() for each in model.get_weights()] == pytest.approx([2, 1], abs=1e-3)


def test_a_remapped_embedding_of_another_width_is_refused(tmp_path):
    (words := tmp_path / "words").write_text("a\nb\n")
    with tf.Session() as session:
        session.run(tf.Variable(tf.ones([2, 3]), name="table").initializer)
        path = tf.train.Saver().save(session, tmp_path / "model")
        narrower = tf.contrib.framework.load_embedding_initializer(path, "table", 2, 2, str(words), str(words))
        with pytest.raises(tf.errors.InvalidArgumentError, match="2 columns"):
            session.run(narrower([2, 2]))


@pytest.mark.parametrize("view", ["one_hot_column", "embedding_column"])
def test_a_contrib_linear_model_refuses_dense_views(view):
    layers = tf.contrib.layers
    ids = layers.sparse_column_with_integerized_feature("a", 3)
    column = layers.one_hot_column(ids) if view == "one_hot_column" else layers.embedding_column(ids, 2)
    with pytest.raises(ValueError, match="sparse column itself"):
        layers.weighted_sum_from_feature_columns(IDS, [column], 1)


def test_a_canned_estimator_reads_contrib_columns(tmp_path):
    layers = tf.contrib.layers
    ids = layers.sparse_column_with_integerized_feature("a", 3)
    wide = [layers.crossed_column([ids, layers.bucketized_column(layers.real_valued_column("b"), [1])], 5)]
    model = tf.estimator.DNNLinearCombinedRegressor(
        str(tmp_path), wide, dnn_feature_columns=[layers.embedding_column(ids, 2)], dnn_hidden_units=[2]
    )
    model.train(lambda: ({key: tf.constant(each) for key, each in IDS.items()}, tf.ones([1, 1])), steps=2)
    assert {
        "linear/linear_model/a_X_b_bucketized/weights",
        "dnn/input_from_feature_columns/input_layer/a_embedding/weights",
    } <= set(model.get_variable_names())

"""What Estimator stands on. Whole estimators are among the conformance programs."""

import numpy as np
import pytest

import eddyflow.v1 as tf


def partitioned_slots():
    with tf.variable_scope("linear", partitioner=tf.fixed_size_partitioner(2)):
        weights = tf.get_variable("weights", [4], initializer=tf.ones_initializer())
        optimizer = tf.train.MomentumOptimizer(0.1, 0.5)
        step = optimizer.minimize(tf.reduce_sum(weights * [1.0, 2.0, 3.0, 4.0]))
    return weights, [optimizer.get_slot(part, "momentum") for part in weights], step


def test_slots_of_partitioned_variables_are_saved_under_tensorflows_names(tmp_path):
    partitioned_slots()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, tmp_path / "model")
    assert [name for name, _ in tf.train.list_variables(path)] == [
        "linear/weights",
        "linear/weights/part_0/Momentum",
        "linear/weights/part_1/Momentum",
    ]


@pytest.mark.parametrize("by_initializer", [False, True])
def test_slots_restore_from_their_names_in_the_first_release(tmp_path, by_initializer):
    with tf.Session(graph=tf.Graph()) as session:
        for name, values in {"linear/weights": [1.0, 2, 3, 4], "linear/weights/Momentum": [5.0, 6, 7, 8]}.items():
            tf.get_variable(name, initializer=values, partitioner=tf.fixed_size_partitioner(2))
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, tmp_path / "model")
    _, slots, _ = partitioned_slots()
    with tf.Session() as session:
        if by_initializer:
            tf.train.warm_start(path, [".*"])
            session.run(tf.global_variables_initializer())
        else:
            tf.train.Saver().restore(session, path)
        assert np.concatenate(session.run(slots)).tolist() == [5, 6, 7, 8]


def test_batch_normalization_under_a_partitioner_keeps_its_averages_whole():
    with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(2)):
        tf.layers.batch_normalization(tf.constant([[1.0, 2.0], [3.0, 6.0]]), momentum=0.5, training=True, name="bn")
    names = [variable.op.name.removeprefix("net/bn/") for variable in tf.global_variables()]
    assert names == ["gamma/part_0", "gamma/part_1", "beta/part_0", "beta/part_1", "moving_mean", "moving_variance"]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS)[0]).tolist() == [1, 2]


def test_warm_start_moves_columns_by_vocabulary(tmp_path):
    (tmp_path / "old").write_text("a\nb\n")
    (tmp_path / "new").write_text("c\r\na\r\n")
    with tf.Session(graph=tf.Graph()) as session:
        session.run(tf.get_variable("classes", initializer=[[1.0, 2.0]]).initializer)
        path = tf.train.Saver().save(session, tmp_path / "model")
    classes = tf.get_variable("classes", [1, 3])
    info = tf.train.VocabInfo(str(tmp_path / "new"), 2, 1, str(tmp_path / "old"), -1, tf.constant_initializer(9), 1)
    with pytest.raises(ValueError, match="do not fit"):
        tf.train.warm_start(path, None, {"classes": info._replace(num_oov_buckets=0)})
    tf.train.warm_start(path, None, {"classes": info})
    assert tf.Session().run(classes.initializer.outputs[0]).tolist() == [[9, 1, 9]]


def test_estimator_loads_only_the_modules_that_are_used(command):
    source = "import sys, eddyflow.v1 as tf; tf.estimator.Estimator; print([m for m in sys.modules if '.canned' in m])"
    assert command("run", "-c", source).stdout == "[]\n"


def test_the_package_also_imports_by_its_own_name(command):
    source = (
        "import tensorflow_estimator as e, tensorflow as tf; print(e.estimator.Estimator is tf.estimator.Estimator)"
    )
    done = command("run", "-c", source)
    assert done.stdout == "True\n", done.stderr

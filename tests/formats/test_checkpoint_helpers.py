"""Checkpoints written and read by other means than a plain Saver."""

import numpy as np
import pytest

import eddyflow.v1 as tf

VALUES = np.arange(6, dtype=np.float32).reshape(3, 2)


def in_parts(initializer):
    return tf.get_variable("table", [3, 2], initializer=initializer, partitioner=tf.fixed_size_partitioner(2))


def test_a_write_in_a_function_happens_at_each_run(tmp_path):
    value, prefix = tf.Variable(1.0), str(tmp_path / "model")
    checkpoint = tf.train.Checkpoint(value=value)
    with tf.Session() as session:
        session.run(value.initializer)
        written = tf.function(lambda: checkpoint.write(prefix))()
        session.run(value.assign(3.0))
        assert session.run(written).decode() == prefix
        session.run(value.assign(0.0))
        checkpoint.restore(prefix).run_restore_ops()
        assert session.run(value) == 3
        with pytest.raises(NotImplementedError, match="Checkpoint.write"):
            tf.function(lambda: checkpoint.save(prefix))()


@pytest.mark.parametrize("listed", [list, lambda table: {"table": list(table)}])
def test_assign_from_checkpoint_gives_each_part_its_rows(listed, tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(VALUES, name="table").initializer)
        path = tf.train.Saver().save(session, str(tmp_path / "model"))
    table = in_parts(tf.zeros_initializer())
    with tf.Session() as session:
        session.run(*tf.contrib.framework.assign_from_checkpoint(path, listed(table)))
        assert session.run(tf.identity(table)).tolist() == VALUES.tolist()


def test_a_swapping_saver_stores_a_partitioned_average_whole(tmp_path):
    table = in_parts(tf.ones_initializer())
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(1.0), average_decay=0.5)
    step = optimizer.minimize(tf.reduce_sum(tf.identity(table) * VALUES))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        path = optimizer.swapping_saver().save(session, str(tmp_path / "model"))
    assert tf.train.load_variable(path, "table").tolist() == (1 - VALUES / 2).tolist()

"""Presenting ourselves as TensorFlow 2, and its shapes."""

import pytest

import eddyflow.v1 as tf

PORTED = """
    import tensorflow as tf2
    import tensorflow.compat.v1 as tf
    from tensorflow.python import tf2 as switch
    from tensorflow.python.framework import ops

    tf.disable_eager_execution()
    x = tf.placeholder(tf.float32, [None, 2])
    print(tf2.__version__, tf.__version__, tf2.version.VERSION, switch.enabled(), hasattr(tf2, "Session"))
    print(list(x.shape), x.shape, tf.Variable(1.0).dtype.name, {x.ref(): 1}[x.ref()], ops.Tensor is tf2.Tensor)
    print(tf2.config.list_physical_devices("GPU"), tf.Session().run(tf2.nn.dropout([3.0], 0.0)))
    tf2.compat.v1.disable_v2_behavior()
    print(x.shape[1].value, x.shape, tf.Variable(1.0).dtype.name, switch.enabled())
"""


def test_ported_program_sees_version_2(command):
    done = command("run", "--tf-version", "2", "main.py", files={"main.py": PORTED})
    assert done.stdout.splitlines() == [
        "2.15.0 2.15.0 2.15.0 True False",
        "[None, 2] (None, 2) float32 1 True",
        "[] [3.]",
        "2 (?, 2) float32_ref False",
    ], done.stderr


def test_version_cannot_change_after_the_import(command):
    done = command("run", "-c", "import eddyflow, tensorflow; eddyflow.install(tf_version=2)")
    assert "imported as version 1 already" in done.stderr


@pytest.fixture
def plain_sizes():
    tf.enable_v2_tensorshape()
    yield
    tf.disable_v2_tensorshape()


def test_our_own_layers_work_with_plain_sizes(plain_sizes):
    x = tf.placeholder(tf.float32, [None, 4, 4, 2])
    y = tf.contrib.layers.layer_norm(tf.layers.batch_normalization(tf.layers.conv2d(x, 3, 2), training=True))
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(5), tf.layers.dense(y, 2)[:, 0], dtype=tf.float32)
    assert list(outputs.shape) == [None, 3, 5] and outputs.shape == [None, 3, 5]
    assert tf.compat.dimension_at_index(outputs.shape, 1).value == 3


def test_version_2_summaries_write_when_they_are_run(tmp_path):
    summary = tf.compat.v2.summary
    with summary.create_file_writer(str(tmp_path)).as_default(), tf.name_scope("train"):
        summary.scalar("the loss", 2, step=7)
        with summary.record_if(False):
            summary.scalar("skipped", 3, step=7)
        with pytest.raises(ValueError, match="needs a step"):
            summary.histogram("spread", [1.0])
    tf.Session().run(tf.summary.all_v2_summary_ops())
    _, event = tf.train.summary_iterator(next(tmp_path.iterdir()))
    (value,) = event.summary.value
    assert (event.step, value.tag, tf.make_ndarray(value.tensor)) == (7, "train/the loss", 2)
    assert value.metadata.plugin_data.plugin_name == "scalars"

"""`eddyflow show` on Keras files, TensorBoard folders and trained models."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import eddyflow.v1 as tf
from eddyflow.cli import main


def sections(*args):
    """Each heading, with the first word of each row under it."""
    done = CliRunner().invoke(main, ["show", *map(str, args)])
    assert done.exit_code == 0, done.output
    blocks = [block.splitlines() for block in done.output.split("\n\n")]
    return {heading: [row.split()[0] for row in rows] for heading, *rows in blocks}


def trained(optimizer):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    w = tf.get_variable("w", [3, 2])
    y = tf.matmul(x, w, name="y")
    loss = tf.reduce_sum(y * y, name="loss")
    optimizer.minimize(loss, tf.train.create_global_step(), name="train")
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session, x, y


@pytest.mark.parametrize("name", ["Adam", "mine"])
@pytest.mark.parametrize("with_graph", [True, False])
def test_slots_are_not_weights(tmp_path, name, with_graph):
    session, _, _ = trained(tf.train.AdamOptimizer(name=name))
    tf.train.Saver().save(session, tmp_path / "model", write_meta_graph=with_graph)
    found = sections(tmp_path)
    assert found["Variables (1, with 6 values)"] == ["w"]
    assert f"w/{name}_1" in found["Optimizer slots and other training state (5, with 15 values)"]


def test_the_outputs_of_a_saved_model_are_the_users(tmp_path):
    session, x, y = trained(tf.train.GradientDescentOptimizer(0.1))
    tf.saved_model.simple_save(session, tmp_path / "1", {"rows": x}, {"scores": y})
    found = sections(tmp_path, "--html", tmp_path / "graph.html")
    assert found["Outputs (what no other node uses)"] == ["loss:0"] and "train" in found["Ops to run"]
    assert '"role":"output scores"' in (tmp_path / "graph.html").read_text("utf-8")


def test_a_tensorboard_folder_with_a_run_that_is_cut_short(tmp_path):
    tf.tanh(tf.placeholder(tf.float32, [2], name="x"), name="y")
    for run, graph in [("train", tf.get_default_graph()), ("test", None)]:
        with tf.summary.FileWriter(str(tmp_path / run), graph) as writer:
            for step in range(3):
                writer.add_summary(tf.Summary(value=[{"tag": f"{run}_loss", "simple_value": step}]), step)
    (cut,) = (tmp_path / "test").iterdir()
    cut.write_bytes(cut.read_bytes()[:-3])
    found = sections(tmp_path, "--html", tmp_path / "graph.html")
    assert found["Summaries of the run train"] == ["train_loss"] and found["Summaries of the run test"] == ["test_loss"]
    assert found["Inputs"] == ["x:0"] and (tmp_path / "graph.html").exists()


def test_a_keras_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    layer = {"class_name": "Dense", "config": {"name": "top", "units": 2, "batch_input_shape": [None, 3]}}
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.attrs["model_config"] = np.bytes_(json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}}))
        file["model_weights/top/top/kernel:0"] = np.zeros((3, 2), np.float32)
        file["optimizer_weights/training/Adam/Variable:0"] = np.zeros((3, 2), np.float32)
    found = sections(tmp_path / "model.h5")
    assert found["Layers of the Sequential"] == ["top"] and found["Variables (1, with 6 values)"] == ["top/kernel:0"]

    (tmp_path / "cut.h5").write_bytes((tmp_path / "model.h5").read_bytes()[:500])
    assert "damaged" in CliRunner().invoke(main, ["show", str(tmp_path / "cut.h5")]).output

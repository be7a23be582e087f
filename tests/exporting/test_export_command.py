"""`eddyflow export` on each kind of file, and what it and `eddyflow.export` refuse."""

import re

import numpy as np
import pytest
from click.testing import CliRunner
from onnx_checks import normal, runtime_for

import eddyflow
import eddyflow.v1 as tf
from eddyflow.cli import main
from eddyflow.exporting.onnx import writer


@pytest.fixture
def model():
    x = tf.placeholder(tf.float32, [None, 40], "x")
    y = tf.identity(tf.layers.dense(x, 20, tf.tanh), "y")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        yield session, x, y


def command(*args):
    return CliRunner().invoke(main, ["export", *map(str, args)])


def frozen_graph(session, x, y, folder):
    graph_def = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    return tf.train.write_graph(graph_def, str(folder), "frozen.pb", as_text=False), "x:0", "y:0"


def checkpoint(session, x, y, folder):
    tf.summary.histogram("y", y)
    tf.train.GradientDescentOptimizer(0.1).minimize(y)
    return tf.train.Saver().save(session, str(folder / "model")), "x:0", "y:0"


def saved_model(session, x, y, folder):
    tf.saved_model.simple_save(session, str(folder / "saved"), {"features": x}, {"scores": y})
    return folder / "saved", "features", "scores"


def keras_file(session, x, y, folder):
    weights = session.run(tf.trainable_variables())
    layers = [
        tf.keras.layers.Dense(20, "tanh", input_shape=[40], name="first"),
        tf.keras.layers.Dropout(0.5, name="last"),
    ]
    network = tf.keras.Sequential(layers)
    network.set_weights(weights)
    network.save(str(folder / "model.h5"))
    return folder / "model.h5", "first_input", "last"


@pytest.mark.parametrize("save", [frozen_graph, checkpoint, saved_model, keras_file])
def test_each_kind_of_file(save, model, tmp_path):
    session, x, y = model
    expected = session.run(y, {x: normal(2, 40)})
    path, input_name, output_name = save(session, x, y, tmp_path)
    result = command(path, tmp_path / "out.onnx")
    assert result.exit_code == 0, result.output
    assert float(re.search(r"sample inputs: (\S+)", result.output)[1]) < 1e-5
    runtime = runtime_for(tmp_path / "out.onnx")
    assert [each.name for each in runtime.get_outputs()] == [output_name]
    np.testing.assert_allclose(runtime.run(None, {input_name: normal(2, 40)})[0], expected, atol=1e-5)


def test_inputs_and_outputs_can_be_chosen_named_and_shaped(model, tmp_path):
    path = frozen_graph(*model, tmp_path)[0]
    result = command(
        path, tmp_path / "out.onnx", "--inputs", "logits=dense/BiasAdd[5,?]", "--outputs", "a=y,dense/Tanh:0"
    )
    assert result.exit_code == 0, result.output
    runtime = runtime_for(tmp_path / "out.onnx")
    assert [(each.name, each.shape) for each in runtime.get_inputs()] == [("logits", [5, 20])]
    assert [each.name for each in runtime.get_outputs()] == ["a", "dense/Tanh:0"]


def test_stablehlo(model, tmp_path):
    pytest.importorskip("jax")
    result = command(frozen_graph(*model, tmp_path)[0], tmp_path / "out.mlir", "--inputs", "x[2,40]")
    assert result.exit_code == 0, result.output
    assert "stablehlo.tanh" in (tmp_path / "out.mlir").read_text()


@pytest.mark.parametrize(
    "out, options, message",
    [
        ("out.txt", [], "must end in .onnx or .mlir"),
        ("out.onnx", ["--outputs", "z"], "'z:0' refers to a Tensor that does not exist"),
        ("out.onnx", ["--inputs", "x[3,7]"], "40"),
        ("out.onnx", ["--inputs", "dense/bias"], "also need these placeholders as inputs: x:0"),
        ("out.onnx", ["--signature", "predict"], "Only a SavedModel"),
        ("missing/out.onnx", [], "No such file"),
    ],
)
def test_bad_arguments(out, options, message, model, tmp_path):
    result = command(frozen_graph(*model, tmp_path)[0], tmp_path / out, *options)
    assert result.exit_code == 1 and message in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["frozen.pb"]


def test_all_ops_that_cannot_be_exported_are_listed_and_the_old_file_stays(model, tmp_path):
    session, x, y = model
    called = tf.py_func(np.sort, [y], tf.float32, name="called")
    looped = tf.while_loop(
        lambda z: z[0, 0] < 9, lambda z: tf.linalg.qr(z, name="factors")[1], [x], [tf.TensorShape([None] * 2)]
    )
    path = tmp_path / "out.onnx"
    path.write_text("old")
    with pytest.raises(NotImplementedError) as caught:
        eddyflow.export(session, {"x": x}, {"a": tf.svd(tf.tanh(called), name="values")[0], "b": looped}, path)
    listed = re.findall(r"(\S+) \((\w+), created at test_export_command.py:\d+\)", str(caught.value))
    assert listed == [("called", "PyFunc"), ("while/factors", "Qr"), ("values", "Svd")]
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_a_variable_without_a_value_is_named(model, tmp_path):
    session, x, y = model
    with pytest.raises(ValueError, match="no value.*: late"):
        eddyflow.export(session, {"x": x}, {"y": y * tf.Variable(1.0, name="late")}, tmp_path / "out.onnx")


def test_large_weights_go_to_a_file_of_their_own(model, tmp_path, monkeypatch):
    session, x, y = model
    monkeypatch.setattr(writer, "_MAX_INLINE_BYTES", 1000)
    eddyflow.export(session, {"x": x}, {"y": y}, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < (tmp_path / "out.onnx.data").stat().st_size == 40 * 20 * 4
    (found,) = runtime_for(tmp_path / "out.onnx").run(None, {"x": normal(2, 40)})
    np.testing.assert_allclose(found, session.run(y, {x: normal(2, 40)}), atol=1e-5)

"""What tf.keras does with files that no version of TensorFlow 1.15 wrote, and with those that it must refuse."""

import json
import os
import pickle

import h5py
import numpy as np
import pytest

import eddyflow.v1 as tf

keras, layers = tf.keras, tf.keras.layers
X = np.sin(np.arange(8, dtype=np.float32)).reshape(4, 2)
# `lambda x: x * 2`, as Python 3.7 marshals it.
FROM_PYTHON_3_7 = (
    "4wEAAAAAAAAAAQAAAAIAAABDAAAAcwgAAAB8AGQBFABTACkCTukCAAAAqQApAdoBeHICAAAAcgIAAADaCDxzdHJpbm"
    "c+2gg8bGFtYmRhPgEAAADzAAAAAA=="
)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")


def dense(units=1, **options):
    return keras.Sequential([layers.Dense(units, input_shape=[2], **options)])


def entry(name, kind, calls, **config):
    return {"name": name, "class_name": kind, "config": {"name": name, **config}, "inbound_nodes": calls}


def test_a_lambda_from_another_python_is_an_error_and_ours_loads():
    config = layers.serialize(layers.Lambda(lambda x: x * 2))
    assert keras.backend.eval(layers.deserialize(json.loads(json.dumps(config)))(X)) == pytest.approx(2 * X)
    config["config"]["function"] = [FROM_PYTHON_3_7, None, None]
    with pytest.raises(ValueError, match="another version of Python"):
        layers.deserialize(config)


def test_plain_ops_as_tensorflow_2_stores_them():
    columns = [{"start": None, "stop": None, "step": None}, 1]
    described = [
        entry("x", "InputLayer", [], batch_input_shape={"class_name": "__tuple__", "items": [None, 2]}),
        entry("column", "SlicingOpLambda", [["x", 0, 0, {"slice_spec": columns}]], function="__operators__.getitem"),
        entry("rest", "TFOpLambda", [["_CONSTANT_VALUE", -1, 1, {"y": ["column", 0, 0]}]], function="math.subtract"),
    ]
    config = {"name": "m", "layers": described, "input_layers": [["x", 0, 0]], "output_layers": [["rest", 0, 0]]}
    model = keras.models.model_from_config({"class_name": "Functional", "config": config})
    assert model.predict(X) == pytest.approx(1 - X[:, 1])
    described[2]["config"]["function"] = "io.write_file"
    with pytest.raises(ValueError, match="io.write_file"):
        keras.models.model_from_config({"class_name": "Functional", "config": config})


def test_a_setting_that_only_tensorflow_2_has_is_refused_unless_it_changes_nothing():
    assert layers.deserialize(entry("a", "Attention", [], dropout=0.0, score_mode="dot")).name == "a"
    with pytest.raises(ValueError, match="score_mode='concat'"):
        layers.deserialize(entry("a", "Attention", [], score_mode="concat"))


@pytest.mark.parametrize("name", ["weights.h5", "weights"])
def test_weights_that_do_not_fit_change_nothing(name):
    keras.Sequential([layers.Dense(2, input_shape=[2]), layers.Dense(3)]).save_weights(name)
    model = keras.Sequential([layers.Dense(2, input_shape=[2]), layers.Dense(1)])
    before = model.predict(X)
    with pytest.raises(ValueError, match="incompatible"):
        model.load_weights(name)
    assert model.predict(X).tolist() == before.tolist()


def test_a_failed_save_leaves_the_old_file():
    model = dense()
    model.save("model.h5")
    x = layers.Input([2])
    looped = keras.Model(x, tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), [0, x])[1])
    assert keras.Sequential([looped]).predict(X) == pytest.approx(X**3)
    with pytest.raises(NotImplementedError, match="loop or branch"):
        looped.save("model.h5")
    assert os.listdir() == ["model.h5"]
    assert keras.models.load_model("model.h5").predict(X) == pytest.approx(model.predict(X))


def test_hdf5_keeps_the_weights_of_a_subclassed_model_itself():
    class Scaled(keras.Model):
        def __init__(self, gain):
            super().__init__()
            self.gain = tf.Variable(gain)

        def call(self, x):
            return x * self.gain

    saved, fresh = Scaled(3.0), Scaled(1.0)
    saved.save_weights("weights.h5")
    fresh.load_weights("weights.h5")
    assert fresh.predict(X) == pytest.approx(3 * X)


def test_the_layers_in_a_lambda_are_shared_between_calls_and_saved():
    head = layers.Lambda(
        lambda h: tf.cond(tf.reduce_sum(h) > 99, lambda: h[:, :1], lambda: tf.keras.layers.Dense(1)(h))
    )
    x = layers.Input([2])
    model = keras.Model(x, head(x) + head(x))
    model.set_weights([np.ones([2, 1]), np.ones(1)])
    model.save("model.h5")
    assert keras.models.load_model("model.h5").predict(X)[:, 0] == pytest.approx(2 * X.sum(1) + 2)


def test_a_saved_model_and_a_pickle_go_on_training():
    model = dense()
    model.compile("adam", "mse")
    model.train_on_batch(X, X[:, 0])
    model.save("folder", save_format="tf")
    copies = [keras.models.load_model("folder"), pickle.loads(pickle.dumps(model))]
    expected, *found = ([each.train_on_batch(X, X[:, 0]) for _ in range(3)] for each in (model, *copies))
    assert found == [pytest.approx(expected)] * 2


def test_long_lists_of_names_are_split_over_attributes():
    model = keras.Sequential([layers.Dense(2, input_shape=[2], name="a" * 40_000), layers.Dense(1, name="b" * 40_000)])
    model.save_weights("weights.h5")
    with h5py.File("weights.h5", "r") as file:
        assert "layer_names1" in file.attrs
    fresh = keras.models.clone_model(model)
    fresh.load_weights("weights.h5")
    assert fresh.predict(X) == pytest.approx(model.predict(X))

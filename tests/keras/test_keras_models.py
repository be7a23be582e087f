"""Programs that TensorFlow 1.15 refuses or gets wrong, and that tf.keras here runs as their text suggests."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import eddyflow.v1 as tf

keras, layers = tf.keras, tf.keras.layers
X = np.sin(np.arange(8, dtype=np.float32)).reshape(4, 2)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")


def test_a_model_takes_only_the_losses_and_metrics_of_its_own_inputs():
    class Penalised(layers.Layer):
        def call(self, x):
            self.add_loss(tf.reduce_sum(x))
            self.add_metric(tf.reduce_max(x), "mean", "top")
            return x

    shared, first, second = Penalised(), layers.Input([2]), layers.Input([2])
    shared(first)
    model = keras.Model(second, shared(2 * second))
    model.compile("sgd")
    assert model.evaluate(X, verbose=0) == pytest.approx([2 * X.sum(), 2 * X.max()])


def test_a_deferred_model_takes_sequences_of_any_length_and_integers():
    model = keras.Sequential([layers.SimpleRNN(1, "linear", False, "ones", "ones")])
    assert [model.predict(np.ones([1, steps, 1], np.uint8)).item() for steps in (2, 3)] == [2, 3]


def test_a_layer_of_tf_layers_trains_inside_a_model():
    x = layers.Input([2])
    model = keras.Model(x, tf.layers.Dense(1, use_bias=False, kernel_initializer="zeros")(x))
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.train_on_batch(np.eye(2), np.array([1.0, 2.0]))
    assert model.get_weights()[0].tolist() == [[0.5], [1.0]]


def test_a_sequence_is_told_of_each_pass_and_read_in_order_by_threads():
    class Counting:
        passes = 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return X[index : index + 1], X[index : index + 1]

        def on_epoch_end(self):
            self.passes += 1

    model, sequence = keras.Sequential([layers.Activation("linear", input_shape=[2])]), Counting()
    model.compile("sgd", "mse")
    model.fit(sequence, epochs=3, verbose=0)
    assert sequence.passes == 3
    assert model.predict(sequence, workers=3, max_queue_size=2).tolist() == X.tolist()


def test_a_generator_without_a_number_of_steps_is_refused():
    with pytest.raises(ValueError, match="steps"):
        keras.Sequential([layers.Dense(1)]).predict(itertools.repeat(X))


def test_the_cudnn_layer_reads_its_kernels_as_cudnn_does(tmp_path):
    source = """
import numpy as np, tensorflow as tf
layers, x = tf.keras.layers, np.sin(np.arange(12.0)).reshape(2, 2, 3)
for fast, plain in [
    (layers.CuDNNLSTM(2, bias_initializer="uniform"), layers.LSTM(2, recurrent_activation="sigmoid")),
    (layers.CuDNNGRU(2, bias_initializer="uniform"), layers.GRU(2, recurrent_activation="sigmoid", reset_after=True)),
]:
    fast, plain = (tf.keras.Sequential([layers.InputLayer([2, 3]), layer]) for layer in (fast, plain))
    fast.save_weights("weights.h5")
    plain.load_weights("weights.h5")  # Keras converts them.
    np.testing.assert_allclose(fast.predict(x), plain.predict(x), atol=1e-6)
"""
    (tmp_path / "main.py").write_text(source)
    subprocess.run([sys.executable, "-m", "eddyflow", "run", "main.py"], cwd=tmp_path, check=True)


def test_keras_is_imported_only_for_what_is_borrowed_and_then_shares_the_session():
    source = """
import sys, numpy as np, eddyflow.v1 as tf
model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[2]), tf.keras.layers.BatchNormalization()])
model.compile(tf.keras.optimizers.SGD(0.5), "mse", ["acc"])
model.fit(np.eye(2), np.ones(2), verbose=0)
assert "keras" not in sys.modules
tf.keras.layers.Conv1D
sys.modules["keras"].backend.set_value(model.optimizer.lr, 0.25)
assert tf.keras.backend.get_value(model.optimizer.lr) == 0.25
"""
    subprocess.run([sys.executable, "-c", source], check=True)

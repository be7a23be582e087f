"""tf.keras and Keras 2.2.4 in one model. The expected numbers are those of eddyflow 0.1.0."""

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.keras.borrowing import load_keras

pytest.importorskip("h5py")
ours, theirs = tf.keras, load_keras()
X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)
Y = np.cos(np.arange(8, dtype=np.float32)).reshape(4, 2)
IDS = np.array([[1, 2, 0], [2, 0, 0], [1, 1, 1], [3, 1, 0]])
both_ways = pytest.mark.parametrize(("host", "guest"), [(ours, theirs), (theirs, ours)], ids=["tf.keras", "keras"])


@pytest.fixture(autouse=True)
def fresh_session(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    ours.backend.set_session(None)
    yield
    ours.backend.set_session(None)


class Scale(theirs.layers.Layer):
    def build(self, shape):
        self.w = self.add_weight("w", (shape[1],), initializer="ones", regularizer=theirs.regularizers.l2(0.1))

    def call(self, x):
        self.add_loss(tf.reduce_mean(x * x), x)
        return x * self.w


def stack(host, guest, **first):
    return [
        guest.layers.Dense(3, activity_regularizer=theirs.regularizers.l2(0.01), **first),
        host.layers.Dense(3, name="second"),
        guest.layers.BatchNormalization(momentum=0.5, name="norm"),
        Scale(),
        host.layers.BatchNormalization(momentum=0.5),
        guest.layers.Dense(2, name="last", kernel_regularizer=theirs.regularizers.l2(0.1)),
    ]


def chain(host, layers, source=None):
    x = y = (source or host).Input(shape=(3,))
    for layer in layers:
        y = layer(y)
    return host.Model(x, y)


def trained(model, x=X, optimizer="sgd", **options):
    """The last of three losses, and then the sum of the predictions."""
    model.compile(optimizer, "mse")
    model.predict(x)
    weights = enumerate(model.get_weights())
    model.set_weights([(0.5 + 0.4 * np.sin(np.arange(w.size) + k)).reshape(w.shape) for k, w in weights])
    losses = model.fit(x, Y, epochs=3, shuffle=False, verbose=0, **options).history["loss"]
    return pytest.approx([losses[-1], model.predict(x).sum()], abs=2e-4)


@both_ways
@pytest.mark.parametrize("form", ["sequential", "deferred", "functional", "guest's input"])
def test_a_model_trains_the_layers_of_both(host, guest, form):
    layers = stack(host, guest, **({"input_shape": (3,)} if form == "sequential" else {}))
    if form in ("sequential", "deferred"):
        model = host.Sequential(layers)
    else:
        model = chain(host, layers, host if form == "functional" else guest)
    assert trained(model) == ([2.2636, 8.4193] if host is ours else [2.1577, 8.9879])


@both_ways
def test_a_model_trains_a_nested_model_of_the_other(host, guest):
    model = chain(host, [chain(guest, stack(guest, guest))])
    assert trained(model) == ([2.2756, 6.5631] if host is ours else [2.1577, 8.8519])


@both_ways
def test_masks_pass_between_them(host, guest):
    embedding = guest.layers.Embedding(4, 2, mask_zero=True, input_length=3)
    model = host.Sequential([embedding, host.layers.LSTM(2, return_sequences=True), guest.layers.GRU(2)])
    assert trained(model, IDS) == [0.5194, 3.4225]


@both_ways
def test_wrappers_take_the_layers_of_the_other(host, guest):
    wrappers = [host.layers.TimeDistributed(guest.layers.Dense(2)), host.layers.Bidirectional(guest.layers.GRU(1))]
    assert trained(host.Sequential([host.layers.Embedding(4, 2, input_length=3), *wrappers]), IDS) == [0.5569, 2.1446]


@both_ways
def test_a_recurrent_layer_takes_a_cell_of_the_other(host, guest):
    model = host.Sequential([host.layers.Embedding(4, 2, input_length=3), host.layers.RNN(guest.layers.GRUCell(2))])
    assert trained(model, IDS) == [0.5685, 2.8731]


@both_ways
def test_a_mixed_model_reloads(host, guest, tmp_path):
    model, path = chain(host, stack(host, guest)), str(tmp_path / "model.h5")
    trained(model)
    model.save(path)
    np.testing.assert_allclose(host.models.load_model(path, {"Scale": Scale}).predict(X), model.predict(X), 1e-5)


def test_keras_reloads_our_layers_inside_its_own(tmp_path):
    inner = theirs.layers.Bidirectional(ours.layers.GRU(1, return_sequences=True))
    cells = [ours.layers.LSTMCell(2), theirs.layers.GRUCell(2)]
    model = theirs.Sequential([theirs.layers.Embedding(4, 2, input_length=3), inner, theirs.layers.RNN(cells)])
    trained(model, IDS)
    model.save(path := str(tmp_path / "model.h5"))
    np.testing.assert_allclose(theirs.models.load_model(path).predict(IDS), model.predict(IDS), 1e-5)


def test_a_model_of_keras_takes_our_optimizers_and_callbacks():
    model, schedule = chain(theirs, [theirs.layers.Dense(2)]), lambda epoch: 0.1 / (epoch + 1)
    callbacks = [ours.callbacks.LearningRateScheduler(schedule)]
    assert trained(model, optimizer=ours.optimizers.Adam(0.1), callbacks=callbacks) == [0.7746, 5.995]


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam"])
def test_a_subclassed_optimizer_takes_the_weights_of_keras(name):
    old, new = getattr(theirs.optimizers, name)(), type("Mine", (getattr(ours.optimizers, name),), {})()
    for optimizer in (old, new):
        trained(chain(ours, [ours.layers.Dense(2)]), optimizer=optimizer)
    given = [value + 1 for value in old.get_weights()]
    new.set_weights(given)
    kernels = ([value for value in values if np.ndim(value) == 2] for values in (new.get_weights(), given))
    for got, wanted in zip(*kernels):
        np.testing.assert_array_equal(got, wanted)

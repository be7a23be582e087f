"""Small tf.keras programs, whose results on TensorFlow 1.15 are in `recorded.json`.

`python /full/path/cases.py OUT.json` runs them all, on TensorFlow (Python 3.7) or under `eddyflow run`.
AutoGraph reads this file after the folder has changed.
"""

import json
import os
import sys
import tempfile

import numpy as np
import tensorflow as tf

keras = tf.keras
layers, optimizers, backend, callbacks = keras.layers, keras.optimizers, keras.backend, keras.callbacks
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def wave(*shape, start=1):
    return np.sin(start + 0.7 * np.arange(int(np.prod(shape)))).reshape(shape).astype(np.float32)


X, Y, CLASSES = wave(7, 2), wave(7, 1, start=3), np.arange(7) % 3


def filled(model):
    """The model, with weights that do not depend on random draws."""
    values = [0.4 * wave(*value.shape, start=k) for k, value in enumerate(model.get_weights())]
    model.set_weights([value + 0.7 * ("variance" in weight.name) for weight, value in zip(model.weights, values)])
    return model


def two_layers(units=1, activation=None):
    return filled(keras.Sequential([layers.Dense(3, "tanh", input_shape=(2,)), layers.Dense(units, activation)]))


def fit(model, *args, shuffle=False, **kwargs):
    return model.fit(*args, verbose=0, shuffle=shuffle, **kwargs).history


def names(items):
    return [item.name for item in items]


def checkpoint_keys(prefix):
    return sorted(key for key, _ in tf.train.list_variables(prefix))


@case
def optimizers_on_dense_and_sparse_gradients():
    found = []
    for optimizer in [
        optimizers.SGD(0.1, decay=0.1),
        optimizers.SGD(0.1, 0.9, True, clipvalue=0.05),
        optimizers.SGD(optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)),
        optimizers.RMSprop(0.01, centered=True),
        optimizers.RMSprop(0.01, momentum=0.5),
        optimizers.Adagrad(0.1),
        optimizers.Adadelta(1.0),
        optimizers.Adam(0.1, amsgrad=True, clipnorm=0.1),
        optimizers.Adamax(0.1),
        optimizers.Nadam(0.1),
        optimizers.Ftrl(0.1, l1_regularization_strength=0.01, l2_shrinkage_regularization_strength=0.1),
    ]:
        model = filled(keras.Sequential([layers.Embedding(5, 1, input_length=2), layers.Flatten(), layers.Dense(1)]))
        model.compile(optimizer, "mse")
        for words in ([[0, 1], [1, 2]], [[3, 3], [1, 0]], [[4, 2], [2, 2]]):
            model.train_on_batch(np.array(words), Y[:2])
        found.append([model.get_weights(), optimizer.get_weights()[-1], optimizer.get_config()])
    return found


@case
def shuffled_epochs_with_a_validation_split():
    model = two_layers()
    model.compile("sgd", "mse", ["mae"])
    history = model.fit(X, Y, 3, 3, verbose=0, validation_split=0.3)
    return history.history, history.params


@case
def sample_and_class_weights():
    model, weights = two_layers(3, "softmax"), np.arange(7.0)
    model.compile("sgd", "sparse_categorical_crossentropy", ["accuracy", "ce"], weighted_metrics=["accuracy"])
    return [
        fit(model, X, CLASSES, 3, sample_weight=weights, validation_data=(X, CLASSES, weights[::-1])),
        fit(model, X, CLASSES, 3, class_weight={0: 1, 1: 2, 2: 3}, sample_weight=weights),
        model.evaluate(X, CLASSES, verbose=0),
    ]


@case
def several_outputs():
    a, b, shared = layers.Input((2,), name="a"), layers.Input((2,), name="b"), layers.Dense(3)
    both = layers.concatenate([shared(a), shared(b)])
    heads = [layers.Dense(1, name="p"), layers.Dense(3, "softmax", name="q"), layers.Activation("tanh", name="r")]
    model = filled(keras.Model([a, b], [head(both) for head in heads]))
    losses = {"p": "mse", "q": "sparse_categorical_crossentropy"}
    model.compile("sgd", losses, {"p": ["mae", keras.metrics.RootMeanSquaredError()], "q": "acc"}, {"p": 0.3})
    history = fit(model, {"a": X, "b": -X}, {"p": Y, "q": CLASSES}, 3, sample_weight={"p": np.arange(7.0)})
    table = []
    model.summary(print_fn=table.append)
    return history, model.metrics_names, table, [layer["inbound_nodes"] for layer in model.get_config()["layers"]]


@case
def masked_steps():
    words, data = layers.Input((4,), dtype="int32"), np.array([[1, 2, 0, 0], [0, 3, 4, 1], [2, 0, 2, 0]])
    states = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Embedding(5, 2, mask_zero=True)(words))
    model = filled(keras.Model(words, layers.TimeDistributed(layers.Dense(3, "softmax"))(states)))
    model.compile("sgd", "sparse_categorical_crossentropy", ["acc"], sample_weight_mode="temporal")
    return fit(model, data, (data % 3)[..., None], 2, sample_weight=abs(wave(3, 4))), names(model.weights)


@case
def layers_train_and_reload():
    found = []
    for layer, shape in [
        (layers.Conv2D(2, 3, 2, "same", activation="elu"), (3, 3, 2)),
        (layers.UpSampling2D(2, interpolation="bilinear"), (2, 2, 1)),
        (layers.BatchNormalization(momentum=0.5), (2, 2, 3)),
        (layers.BatchNormalization(trainable=False), (3,)),
        (layers.LayerNormalization(), (2, 3)),
        (layers.Dropout(0.5, seed=1), (4,)),
        (layers.GRU(2, dropout=0.3, recurrent_dropout=0.3), (3, 2)),
        (layers.GRU(2, reset_after=True, go_backwards=True), (3, 2)),
        (layers.RNN([layers.LSTMCell(2), layers.SimpleRNNCell(3)]), (3, 2)),
        (layers.ConvLSTM2D(1, 2), (2, 3, 3, 1)),
        (layers.Dense(2, kernel_regularizer="l2", activity_regularizer="l1", kernel_constraint="unit_norm"), (3,)),
    ]:
        model, x = filled(keras.Sequential([layers.InputLayer(shape), layers.Dense(shape[-1]), layer])), wave(2, *shape)
        model.compile("sgd", "mse")
        loss = model.train_on_batch(x, np.ones_like(model.predict(x)))
        model.save("model.h5")
        found.append([loss, keras.models.load_model("model.h5", compile=False).predict(x), names(layer.weights)])
    return found


@case
def encoder_and_decoder():
    source, target, x = layers.Input((None, 2)), layers.Input((None, 2)), wave(2, 3, 2)
    x[0, 2] = 0
    _, *states = layers.LSTM(2, return_state=True)(layers.Masking()(source))
    filled(keras.Model([source, target], layers.LSTM(2)(target, initial_state=states))).save("model.h5")
    return keras.models.load_model("model.h5", compile=False).predict([x, x])


class Recorder(callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.log = []

    def on_train_batch_end(self, batch, logs=None):
        self.log.append(["train", dict(logs)])

    def on_test_batch_end(self, batch, logs=None):
        self.log.append(["test", logs["size"]])


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return X[3 * index : 3 * index + 3], Y[3 * index : 3 * index + 3]


@case
def sequences_generators_and_datasets():
    model, recorder = two_layers(), Recorder()
    model.compile("sgd", "mse", ["mae"])
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(3)
    generator = (Batches()[step % 3] for step in range(99))
    return [
        fit(model, Batches(), epochs=2, validation_data=Batches()),
        model.fit_generator(generator, 2, 2, 0, [recorder], (X, Y), workers=0).history,
        fit(model, dataset, epochs=2, callbacks=[recorder], validation_data=dataset, validation_freq=2),
        model.evaluate(Batches(), verbose=0),
        model.predict(dataset),
        recorder.log,
    ]


@case
def callbacks_that_steer():
    model = two_layers()
    model.compile(optimizers.SGD(1.0), "mse")
    chosen = [
        callbacks.ReduceLROnPlateau(patience=1, cooldown=1),
        callbacks.EarlyStopping(patience=4, restore_best_weights=True),
        callbacks.CSVLogger("log.csv"),
        callbacks.ModelCheckpoint("best{epoch}.h5", save_best_only=True),
        callbacks.ModelCheckpoint("at{epoch}.h5", save_weights_only=True, save_freq=15),
        callbacks.TensorBoard("board", histogram_freq=2, profile_batch=0),
    ]
    history = fit(model, X, Y, 3, 8, validation_data=(X, -Y), callbacks=chosen)
    events = [event for name in os.listdir("board") for event in tf.train.summary_iterator("board/" + name)]
    with open("log.csv") as file:
        header = file.readline()
    tags = sorted({value.tag for event in events for value in event.summary.value})
    return history, model.get_weights(), sorted(os.listdir(".")), header, tags


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.gain = self.add_weight("gain", (), initializer="ones")
        self.body = [layers.Dense(3, kernel_regularizer="l2"), layers.BatchNormalization()]
        self.heads = {"z": layers.Dense(2), "a": layers.Dense(1)}

    def call(self, x, training=False):
        for layer in self.body:
            x = layer(x)
        if training:
            x = x * 2
        self.add_loss(tf.reduce_mean(x * x))
        self.add_metric(tf.reduce_max(x, 1), "mean", "top")
        return self.heads["a"](self.heads["z"](x)) * self.gain


@case
def subclassed_model_restores_before_it_is_built():
    model, fresh = Subclassed(), Subclassed()
    model.compile("adam", "mse", ["mae"])
    model.predict(X)
    history = fit(filled(model), X, Y, 3, 2)
    model.save_weights("weights")
    fresh.load_weights("weights")
    return history, names(model.weights), checkpoint_keys("weights"), fresh.predict(X)


@case
def training_resumes_from_files():
    model, fresh = two_layers(), two_layers()
    model.compile(optimizers.Nadam(0.1), keras.losses.Huber(0.1), [keras.metrics.MeanAbsoluteError(name="z")])
    fresh.compile(optimizers.Nadam(0.5), "mse")
    fit(model, X, Y, 3)
    model.save("model")
    model.save_weights("weights")
    fresh.load_weights("weights")
    return fit(keras.models.load_model("model"), X, Y, 3), fit(fresh, X, Y, 3)


@case
def plain_ops_between_layers():
    x = layers.Input((2,))
    hidden = layers.Dense(4)(x)
    first, second = tf.split(hidden, 2, 1)
    model = filled(keras.Model(x, layers.Dense(1)(tf.concat([(tf.nn.relu(first) * second + 1.0)[:, :1], x], 1))))
    model.add_loss(tf.reduce_mean(hidden**2))
    model.add_metric(tf.reduce_sum(hidden, 1), "mean", "total")
    model.compile("sgd", "mse")
    model.save("model.h5")
    return names(model.layers), fit(model, X, Y), fit(keras.models.load_model("model.h5"), X, Y)


@case
def adversarial_pair():
    judge = filled(keras.Sequential([layers.BatchNormalization(input_shape=(2,)), layers.Dense(1, "sigmoid")]))
    judge.compile("adam", "binary_crossentropy", ["accuracy"])
    judge.trainable = False
    noise, maker = layers.Input((2,)), layers.Dense(2, activity_regularizer="l2")
    both = filled(keras.Model(noise, judge(maker(noise))))
    both.compile("adam", "binary_crossentropy")
    steps = [(judge.train_on_batch(X, Y > 0), both.train_on_batch(X, Y < 0)) for _ in range(2)]
    return steps, both.get_weights(), names(both.non_trainable_weights)


@case
def metrics_and_losses():
    labels, scores = tf.constant(np.eye(3, dtype=np.float32)[[1, 0, 2, 1]]), tf.constant(abs(wave(4, 3)))
    weights, found = tf.constant([[1.0], [2.0], [0.0], [3.0]]), {}
    shared = "BinaryCrossentropy CategoricalCrossentropy CategoricalHinge CosineSimilarity Hinge KLDivergence Poisson"
    for name in (shared + " Huber LogCosh MeanAbsolutePercentageError MeanSquaredLogarithmicError").split():
        found["loss " + name] = getattr(keras.losses, name)()(labels, scores, weights)
    counts = " AUC BinaryAccuracy CategoricalAccuracy FalseNegatives Precision Recall RootMeanSquaredError"
    for name in (shared + counts).split():
        metric = getattr(keras.metrics, name)()
        found[metric.name] = metric(labels, scores, weights)
    return backend.get_session().run(found), len(tf.global_variables())


@case
def feature_columns():
    columns = tf.feature_column
    number, word = columns.numeric_column("a"), columns.categorical_column_with_hash_bucket("b", 5)
    model = keras.Sequential([layers.DenseFeatures([number, columns.embedding_column(word, 2)]), layers.Dense(1)])
    model.compile("sgd", "mse")
    features = {"a": X[:, 0], "b": np.array(list("abcabcd"))}
    model.predict(features)
    return fit(filled(model), features, Y, 3), checkpoint_keys(model.save_weights("weights") or "weights")


@case
def estimator():
    def dataset():
        return tf.data.Dataset.from_tensor_slices((X, Y)).batch(3)

    model = two_layers()
    model.compile("adam", "mse", ["mae"])
    converted = keras.estimator.model_to_estimator(model, model_dir="estimator").train(dataset)
    return converted.evaluate(dataset), converted.get_variable_names()


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


if __name__ == "__main__":
    destination, lines = os.path.abspath(sys.argv[1]), []
    for name, function in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            backend.clear_session()
            np.random.seed(0)
            try:
                result = plain(function())
            except Exception as error:  # It fails its own test, and lets the others run.
                result = repr(error)
            lines.append(f'"{name}": {json.dumps(result)}')
    with open(destination, "w") as output:
        output.write("{\n" + ",\n".join(lines) + "\n}\n")

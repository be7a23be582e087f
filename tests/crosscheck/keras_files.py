"""`keras_files.py write|read FOLDER`: tf.keras files that one side writes, and the other predicts and trains from."""

import json
import os
import sys

import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
X = np.sin(np.arange(24, dtype=np.float32)).reshape(4, 3, 2)
Y = X[:, 0, :1]


def nested():
    base = keras.Sequential([layers.Conv1D(2, 2, input_shape=(3, 2)), layers.BatchNormalization(), layers.Dense(2)])
    return keras.Sequential([base, layers.Bidirectional(layers.LSTM(2)), layers.Dense(1)])


def plain_ops():
    x = layers.Input((3, 2))
    first, second = tf.split(layers.GRU(4)(x), 2, 1)
    model = keras.Model(x, layers.Dense(1)(tf.nn.relu(first) * second[:, :1] + 1.0))
    model.add_loss(tf.reduce_mean(tf.square(first)))
    return model


def compiled(build):
    model = build()
    model.compile(keras.optimizers.Adam(0.1), "mse")
    return model


def results(model):
    return [*model.predict(X).ravel().tolist(), *(float(model.train_on_batch(X, Y)) for _ in range(2))]


def write(build, name):
    model = compiled(build)
    model.train_on_batch(X, Y)
    model.save(name + ".h5")
    model.save_weights(name + ".ckpt")
    keras.experimental.export_saved_model(model, name)
    with open(name + ".json", "w") as file:
        json.dump(results(model), file)


def read(build, name):
    with open(name + ".json") as file:
        expected = json.load(file)
    restored = compiled(build)
    restored.load_weights(name + ".ckpt")
    for model in (keras.models.load_model(name + ".h5"), restored):
        np.testing.assert_allclose(results(model), expected, atol=1e-4)
    if build is not plain_ops:  # TensorFlow cannot restore a model whose ops' constants came from JSON.
        exported = keras.experimental.load_from_saved_model(name)
        np.testing.assert_allclose(exported.predict(X).ravel(), expected[:4], atol=1e-4)
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.loader.load(session, ["serve"], name).signature_def["serving_default"]
        (source,), (target,) = signature.inputs.values(), signature.outputs.values()
        np.testing.assert_allclose(session.run(target.name, {source.name: X}).ravel(), expected[:4], atol=1e-4)


if __name__ == "__main__":
    os.makedirs(sys.argv[2], exist_ok=True)
    for each in (nested, plain_ops):
        keras.backend.clear_session()
        {"write": write, "read": read}[sys.argv[1]](each, os.path.join(sys.argv[2], each.__name__))
        print(sys.argv[1], each.__name__)

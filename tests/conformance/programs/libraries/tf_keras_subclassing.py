"""tf.keras: custom layers and models, plain ops between layers, datasets, and loss and metric objects."""
import numpy as np
import tensorflow as tf
from record import emit

keras, layers = tf.keras, tf.keras.layers
rng = np.random.RandomState(0)
x, y = rng.randn(8, 3).astype(np.float32), rng.randint(0, 2, 8)


def randomize(model):
    keras.backend.batch_set_value([(w, 0.5 * rng.randn(*w.shape.as_list())) for w in model.trainable_weights])


def history(result):
    return {name: [float(v) for v in values] for name, values in result.history.items()}


class Gate(layers.Layer):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.parts = [layers.Dense(width, "tanh", kernel_regularizer=keras.regularizers.l2(0.1)) for _ in range(2)]

    def build(self, input_shape):
        self.scale = self.add_weight("scale", [input_shape[-1].value], initializer=tf.ones_initializer())

    def call(self, inputs):
        self.add_loss(0.01 * tf.reduce_mean(inputs * self.scale))
        return self.parts[0](inputs * self.scale), self.parts[1](inputs)


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.gate, self.norm = Gate(4), layers.BatchNormalization(momentum=0.6)
        self.head = keras.Sequential([layers.LayerNormalization(), layers.Dense(2)])

    def call(self, inputs, training=None):
        a, b = self.gate(inputs)
        return self.head(self.norm(a * b, training=training))


net = Net()
net.compile(keras.optimizers.SGD(learning_rate=0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            [keras.metrics.SparseCategoricalAccuracy()])
net.predict(x)
randomize(net)
emit("weights", [w.name for w in net.weights])
data = tf.data.Dataset.from_tensor_slices((x, y)).batch(4)
emit("fit", history(net.fit(x, y, batch_size=4, epochs=2, shuffle=False, verbose=0)), tol=1e-3)
emit("fit_dataset", history(net.fit(data.repeat(), steps_per_epoch=2, epochs=2, verbose=0)), tol=1e-3)
emit("predict", net.predict(x), tol=1e-3)

keras.backend.clear_session()
source = keras.Input((3,))
hidden = layers.Dense(4)(source)
model = keras.Model(source, layers.Dense(1, "sigmoid")(tf.nn.softplus(hidden) * 2 + hidden[:, :1]))
randomize(model)
model.compile("adam", "binary_crossentropy", ["accuracy", keras.metrics.Precision(name="p"), keras.metrics.Recall(name="r")])
emit("plain_ops", history(model.fit(x, y, batch_size=4, epochs=2, shuffle=False, verbose=0)), tol=1e-3)
emit("on_other_tensors", keras.backend.eval(model(tf.constant(x))), tol=1e-3)

keras.backend.clear_session()
words = keras.Input((None,), dtype="int32")
embedded = layers.Embedding(5, 3, mask_zero=True)(words)
_, h, c = layers.LSTM(2, return_state=True)(embedded)
decoded = layers.LSTM(2, return_sequences=True)(embedded, initial_state=[h, c])
both = layers.Bidirectional(layers.GRU(2))(layers.TimeDistributed(layers.Dense(3))(decoded))
model = keras.Model(words, layers.concatenate([both, h]))
randomize(model)
ids = np.int32([[1, 2, 0], [4, 3, 3]])
emit("recurrent", [[layer.name for layer in model.layers], model.predict(ids), keras.backend.eval(model(tf.constant(ids)))])
model.save("recurrent.h5")
emit("reloaded", keras.models.load_model("recurrent.h5").predict(ids))

with tf.Graph().as_default(), tf.Session() as sess:
    images = tf.constant(rng.randn(2, 5, 5, 1), tf.float32)
    conv, norm, cell = layers.Conv2D(2, 3, 2), layers.BatchNormalization(momentum=0.5), layers.LSTMCell(2)
    features = norm(conv(images), training=True)
    outputs, _ = tf.nn.dynamic_rnn(cell, tf.reshape(features, [2, 4, 2]), dtype=tf.float32)
    sess.run(tf.global_variables_initializer())
    sess.run([v.assign(rng.randn(*v.shape.as_list())) for v in tf.trainable_variables()])
    sess.run(norm.updates)
    emit("in_graph", sess.run([outputs, norm.moving_mean, norm.moving_variance]), tol=1e-3)

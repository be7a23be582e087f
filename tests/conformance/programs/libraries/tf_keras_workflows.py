"""tf.keras: frozen submodels, deferred Sequential models, generators, callbacks, and saving with loss objects."""
import numpy as np
import tensorflow as tf
from record import emit
from tensorflow.keras import Model, Sequential, layers
from tensorflow.python.keras import backend as K

keras = tf.keras
rng = np.random.RandomState(3)
x, y = rng.randn(6, 4, 4, 1).astype(np.float32), rng.randint(0, 2, 6)


def randomize(model):
    K.batch_set_value([(w, 0.5 * rng.randn(*w.shape.as_list())) for w in model.trainable_weights])


def batches():
    while True:
        yield x[:3], y[:3]


class Counter(keras.callbacks.Callback):
    seen = []

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append(batch)


base = Sequential([layers.Conv2D(2, 2, input_shape=(4, 4, 1)), layers.BatchNormalization(), layers.LeakyReLU(0.1),
                   layers.MaxPool2D(), layers.Dropout(0.0)], name="base")
randomize(base)
base.trainable = False
model = Sequential([base, layers.Flatten(), layers.Dense(2, activation=tf.nn.tanh, activity_regularizer=keras.regularizers.l2(0.1))])
randomize(model)
emit("frozen", [[w.name for w in model.trainable_weights], len(model.non_trainable_weights), int(model.count_params())])
model.compile(keras.optimizers.Adam(lr=0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True), ["accuracy"])
result = model.fit(batches(), steps_per_epoch=2, epochs=2, validation_data=(x, y), verbose=0, callbacks=[
    Counter(), keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (epoch + 1))])
emit("fit", [{name: [float(v) for v in values] for name, values in result.history.items()}, Counter.seen], tol=1e-3)
emit("weights", model.get_weights(), tol=1e-3)
model.save("model.h5")
loaded = keras.models.load_model("model.h5")
emit("reloaded", [float(v) for v in loaded.evaluate(x, y, verbose=0)][:1], tol=1e-3)
clone = keras.models.clone_model(base)
clone.set_weights(base.get_weights())
emit("clone", clone.predict(x[:1]))

deferred = Sequential([layers.Flatten(), layers.Dense(3, "relu"), layers.Lambda(lambda t: t * 2), layers.Dense(1)])
deferred.compile(tf.train.AdamOptimizer(0.1), "mse", ["mae"])
deferred.build((None, 4, 4, 1))
randomize(deferred)
emit("deferred", [[float(v) for v in deferred.train_on_batch(x, y)] for _ in range(2)], tol=1e-3)
deferred.save_weights("weights.h5")
deferred.load_weights("weights.h5")
deferred.summary(print_fn=len)
emit("dataset", deferred.predict(tf.data.Dataset.from_tensor_slices(x).batch(4), steps=2), tol=1e-3)

left, right = keras.Input((2,), name="left"), keras.Input((2,), name="right")
shared = layers.Dense(2)
pair = Model([left, right], layers.dot([shared(left), shared(right)], 1))
pair.add_loss(tf.reduce_mean(tf.square(pair.output)))
randomize(pair)
pair.compile("sgd")
feed = {"left": x[:, 0, :2, 0], "right": x[:, 1, :2, 0]}
emit("own_loss", [[float(v) for v in pair.fit(feed, epochs=2, verbose=0).history["loss"]], pair.predict(feed)], tol=1e-3)
emit("function", K.function([left], shared.get_output_at(0))([feed["left"]]), tol=1e-3)

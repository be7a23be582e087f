"""Where tf.keras computes something other than Keras does, or has more: losses, metrics, layers and optimizers."""
import numpy as np
import tensorflow as tf
from record import emit

keras, layers = tf.keras, tf.keras.layers
session = keras.backend.get_session()
random = np.random.RandomState(0)
labels, scores = tf.constant([[0.0, 1, 0], [1, 0, 0]]), tf.constant([[0.1, 0.7, 0.65], [0.4, 0.9, 0.2]])


def filled(layer):
    layer.set_weights([np.cos(np.arange(w.size)).reshape(w.shape) / 2 for w in layer.get_weights()])
    return layer


losses = keras.losses
emit("losses", session.run([
    losses.hinge(labels, scores), losses.squared_hinge(labels, scores), losses.cosine_similarity(labels, scores),
    losses.mse(tf.to_int32(labels), scores), losses.Huber(0.2, "none")(labels, scores),
    losses.SparseCategoricalCrossentropy(True, "none")([1, 2], scores),
    losses.categorical_crossentropy(labels, tf.nn.softmax(scores * 90)),
    losses.binary_crossentropy(labels, tf.sigmoid(scores * 90)),
]))

metrics = keras.metrics
chosen = [metrics.AUC(5), metrics.AUC(curve="PR"), metrics.Precision([0.3, 0.6]), metrics.Precision(top_k=1),
          metrics.Recall(class_id=1), metrics.FalseNegatives([0.2, 0.8]), metrics.TopKCategoricalAccuracy(1),
          metrics.Hinge(), metrics.MeanIoU(2)]
updates = [metric.update_state(labels, scores) for metric in chosen]
session.run([variable.initializer for metric in chosen for variable in metric.variables])
session.run(updates)
emit("metrics", session.run([metric.result() for metric in chosen]))

ids = np.array([[1, 2, 0], [3, 0, 0], [1, 1, 1], [2, 0, 0]])
embedding = layers.Embedding(4, 2, mask_zero=True)
words = embedding(tf.constant(ids))
filled(embedding)
for name, layer, inputs in [
    ("zeroed", layers.GRU(2, return_sequences=True, go_backwards=True, zero_output_for_mask=True), words),
    ("time_major", layers.LSTM(2, return_sequences=True, time_major=True), words + 0),
    ("graph_cell", layers.RNN(tf.nn.rnn_cell.LSTMCell(2), return_state=True), words),
    ("attention", layers.Attention(True, causal=True), [words, words]),
    ("additive", layers.AdditiveAttention(), [words, words]),
    ("bilinear", layers.UpSampling2D(interpolation="bilinear"), scores[None, :, :, None]),
]:
    outputs = layer(inputs)
    filled(layer)
    emit(name, session.run(outputs))
emit("lambda", session.run(layers.Lambda(lambda x, training: x * (2 if training else 3))(scores, training=True)))

model = filled(keras.Sequential([
    layers.Embedding(4, 2, mask_zero=True, input_length=3),
    layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True)),
    layers.Dense(3, "softmax"),
]))
targets = ids[:, ::-1, None] % 3
schedule = keras.optimizers.schedules.PolynomialDecay(0.1, 4)
model.compile(keras.optimizers.RMSprop(schedule, 0.9, 0.5, centered=True), "sparse_categorical_crossentropy", ["acc"])
history = model.fit(ids, targets, 4, 2, 0, sample_weight=np.arange(4.0)).history
model.save("model.h5")
again = keras.models.load_model(filepath="model.h5").fit(ids, targets, 4, 1, 0).history
emit("masked", [[float(value) for value in each[key]] for each in (history, again) for key in ("loss", "acc")], tol=1e-3)

model = filled(keras.Sequential([layers.Dense(1, "sigmoid", input_shape=[3])]))
model.add_metric(tf.reduce_sum(model.output), "mean", "total")
model.compile(keras.optimizers.SGD(0.1, 0.5, True), losses.Huber(reduction="sum"), [metrics.TruePositives(0.1)])
emit("batches", [[float(value) for value in model.train_on_batch(ids, np.ones(4))] for _ in range(2)], tol=1e-3)

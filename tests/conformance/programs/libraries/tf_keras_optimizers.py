"""Three steps of each tf.keras optimizer, with its own defaults."""
import numpy as np
import tensorflow as tf
from record import emit

x, y = np.float32([[1, 2], [3, -1], [0, 1]]), np.float32([[1], [0], [2]])
for name in ["SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam"]:
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(2,), kernel_initializer="ones")])
    model.compile(getattr(tf.keras.optimizers, name)(0.05), "mse")
    for _ in range(3):
        model.train_on_batch(x, y)
    emit(name, model.get_weights())

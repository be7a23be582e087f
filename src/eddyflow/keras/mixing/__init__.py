"""Layers of tf.keras and of Keras 2.2.4 in one model. Each engine sees those of the other through stand-ins."""

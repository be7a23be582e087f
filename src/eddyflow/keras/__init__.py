"""`tf.keras` as TensorFlow 1.15 has it in graph mode.

The engine, training, optimizers, metrics, callbacks and saving are ours. What is the same in Keras 2.2.4, such as
the arithmetic of convolutions, comes from there through `borrowing`, and only when it is first used.
"""

__version__ = "2.2.4-tf"

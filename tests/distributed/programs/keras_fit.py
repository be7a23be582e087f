import sys

import numpy as np

if sys.argv[2] == "tf.keras":
    import horovod.tensorflow.keras as hvd
    from tensorflow import keras
else:
    import horovod.keras as hvd
    import keras

X, Y = np.random.RandomState(0).randn(8, 3), np.random.RandomState(1).randn(8, 1)


def trained(part, start, optimizer, callbacks):
    layer = keras.layers.Dense(1, input_dim=3, kernel_initializer=keras.initializers.Constant(start))
    model = keras.Sequential([layer])
    model.compile(optimizer, "mse")
    return model, model.fit(X[part], Y[part], epochs=3, verbose=0, callbacks=callbacks).history


hvd.init()
callbacks = [
    hvd.callbacks.BroadcastGlobalVariablesCallback(0),
    hvd.callbacks.MetricAverageCallback(),
    hvd.callbacks.LearningRateWarmupCallback(warmup_epochs=2),
]
half = slice(hvd.rank(), None, 2)
ours, history = trained(half, hvd.rank(), hvd.DistributedOptimizer(keras.optimizers.SGD(0.1)), callbacks)
warmup = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 if epoch else 0.075)
alone, expected = trained(slice(None), 0, keras.optimizers.SGD(0.1), [warmup])
np.testing.assert_allclose(history["loss"], expected["loss"], rtol=1e-5)

path = f"{sys.argv[1]}/{hvd.rank()}.h5"
ours.save(path)
loaded = hvd.load_model(path)
loaded.train_on_batch(X[half], Y[half])
alone.train_on_batch(X, Y)
np.testing.assert_allclose(loaded.get_weights()[0], alone.get_weights()[0], atol=1e-5)
assert hvd.allreduce(float(hvd.rank())) == 0.5
print("checked")

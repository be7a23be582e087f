"""The models of `models.py` as a JAX user writes them, with the same weights. Each returns a function that does a run.

A model is a function of a `Weights`, which makes them on its first call and hands them out again on later ones.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from parts import integers, normal


class Weights:
    def __init__(self, given=None):
        self.made, self.given, self.statistics = [], None if given is None else iter(given), []

    def next(self, make):
        if self.given is not None:
            return next(self.given)
        self.made.append(make())
        return self.made[-1]

    def random(self, *shape, fan_in=None):
        return self.next(lambda: normal(*shape, scale=(fan_in or np.prod(shape[:-1])) ** -0.5))

    def filled(self, size, value):
        return self.next(lambda: np.full(size, value, np.float32))


def initial(model, *inputs):
    weights = Weights()
    jax.eval_shape(lambda *inputs: model(weights, *inputs), *inputs)
    return [jnp.array(each) for each in weights.made]


def predictor(model, x):
    weights, run = initial(model, x), jax.jit(lambda weights, x: model(Weights(weights), x))
    return lambda: [np.asarray(run(weights, x))]


def adam(rate):
    def update(count, weight, gradient, mean, square):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        step = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return weight - step * mean / (jnp.sqrt(square) + 1e-8), mean, square

    return update, 2


def momentum(count, weight, gradient, velocity):
    velocity = 0.9 * velocity + gradient
    return weight - 0.01 * velocity, velocity


def trainer(loss, weights, optimizer, *inputs, clip=None):
    """`loss` also gives the batch's statistics, of which moving averages are kept."""
    update, slots = optimizer

    def step(state, *inputs):
        count, rows, averages = state
        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)([row[0] for row in rows], *inputs)
        if clip:
            scale = clip / jnp.maximum(jnp.sqrt(sum((each**2).sum() for each in gradients)), clip)
            gradients = [each * scale for each in gradients]
        rows = [update(count + 1, row[0], gradient, *row[1:]) for row, gradient in zip(rows, gradients)]
        return value, (count + 1, rows, [0.99 * old + 0.01 * new for old, new in zip(averages, statistics)])

    averages = [jnp.zeros(each.shape, each.dtype) for each in jax.eval_shape(loss, weights, *inputs)[1]]
    rows = [(weight, *(jnp.zeros_like(weight) for _ in range(slots))) for weight in weights]
    compiled, state = jax.jit(step, donate_argnums=0), [(jnp.float32(0), rows, averages)]

    def run():
        value, state[0] = compiled(state[0], *inputs)
        return [np.asarray(value)]

    return run


def classifier(model, x, classes, count, optimizer, clip=None):
    def loss(weights, x, labels):
        weights = Weights(weights)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(model(weights, x)), labels[:, None], 1)
        return -chosen.mean(), weights.statistics

    return trainer(loss, initial(model, x), optimizer, x, integers(classes, count), clip=clip)


def dense(w, x, units):
    return x @ w.random(x.shape[-1], units) + w.filled(units, 0)


def conv(w, x, units, size=3, stride=1, groups=1, taps=None):
    taps = w.random(size, size, x.shape[-1], units) if taps is None else taps
    return lax.conv_general_dilated(
        x, taps, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=groups
    )


def batch_norm(w, x, training=False):
    scale, shift = w.filled(x.shape[-1], 1), w.filled(x.shape[-1], 0)
    if training:
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        w.statistics += [mean, variance]
    else:
        mean, variance = w.filled(x.shape[-1], 0), w.filled(x.shape[-1], 1)
    return (x - mean) * (scale * lax.rsqrt(variance + 1e-3)) + shift


def layer_norm(w, x):
    normalized = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-6)
    return normalized * w.filled(x.shape[-1], 1) + w.filled(x.shape[-1], 0)


def encoder(w, ids, vocabulary, width, heads, layers):
    batch, length = ids.shape
    x = layer_norm(w, jnp.asarray(w.random(vocabulary, width, fan_in=1))[ids] + w.random(length, width, fan_in=1))
    for _ in range(layers):
        q, k, v = (dense(w, x, width).reshape(batch, length, heads, -1) for _ in range(3))
        attention = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) * (width // heads) ** -0.5)
        x = layer_norm(w, x + dense(w, jnp.einsum("bhqk,bkhd->bqhd", attention, v).reshape(x.shape), width))
        x = layer_norm(w, x + dense(w, jax.nn.gelu(dense(w, x, 4 * width)), width))
    return x


def resnet50_infer():
    def model(w, x):
        x = jax.nn.relu(batch_norm(w, conv(w, x, 64, 7, 2)))
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for units, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
            for block in range(blocks):
                step = 1 if block else stride
                y = jax.nn.relu(batch_norm(w, conv(w, x, units, 1)))
                y = batch_norm(w, conv(w, jax.nn.relu(batch_norm(w, conv(w, y, units, 3, step))), 4 * units, 1))
                x = jax.nn.relu(y + (x if block else batch_norm(w, conv(w, x, 4 * units, 1, step))))
        return dense(w, x.mean((1, 2)), 1000)

    return predictor(model, normal(1, 224, 224, 3))


def mobilenet_infer():
    def model(w, x):
        x = jax.nn.relu6(batch_norm(w, conv(w, x, 32, 3, 2)))
        widths = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)] + [(512, 1)] * 5 + [(1024, 2)]
        for units, stride in widths:
            taps = w.random(3, 3, x.shape[-1], 1, fan_in=4).reshape(3, 3, 1, -1)
            x = conv(w, x, None, stride=stride, groups=x.shape[-1], taps=taps)
            x = jax.nn.relu6(batch_norm(w, conv(w, jax.nn.relu6(batch_norm(w, x)), units, 1)))
        return dense(w, x.mean((1, 2)), 1000)

    return predictor(model, normal(1, 224, 224, 3))


def bert_infer():
    return predictor(lambda w, ids: encoder(w, ids, 8000, 768, 12, 6), integers(8000, 1, 128))


def bert_train():
    def model(w, ids):
        return dense(w, encoder(w, ids, 8000, 256, 4, 4)[:, 0], 2)

    return classifier(model, integers(8000, 8, 128), 2, 8, adam(1e-4))


def resnet20_train():
    def model(w, x):
        x = jax.nn.relu(batch_norm(w, conv(w, x, 16), True))
        for units in [16] * 3 + [32] * 3 + [64] * 3:
            stride = units // x.shape[-1]
            y = batch_norm(w, conv(w, jax.nn.relu(batch_norm(w, conv(w, x, units, 3, stride), True)), units), True)
            x = jax.nn.relu(y + (x if stride == 1 else conv(w, x, units, 1, stride)))
        return dense(w, x.mean((1, 2)), 10)

    return classifier(model, normal(32, 32, 32, 3), 10, 32, (momentum, 1))


def unrolled_rnn_train():
    kernels = [normal(256, 512, scale=0.06) for _ in range(2)]
    table = normal(65, 128)

    def model(w, ids):
        x = jnp.asarray(w.next(lambda: table))[ids.T]
        for made in kernels:
            kernel, bias = w.next(made.copy), w.filled(512, 0)

            def step(state, frame, kernel=kernel, bias=bias):
                c, h = state
                i, j, f, o = jnp.split(jnp.concatenate([frame, h], 1) @ kernel + bias, 4, 1)
                c = jax.nn.sigmoid(f + 1.0) * c + jax.nn.sigmoid(i) * jnp.tanh(j)
                h = jax.nn.sigmoid(o) * jnp.tanh(c)
                return (c, h), h

            x = lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x)[1]
        return dense(w, x.reshape(-1, 128), 65)

    return classifier(model, integers(65, 50, 50), 65, 2500, adam(1e-3), clip=5.0)


def gaussian_process_train():
    def loss(weights, x, y):
        z = x / jnp.exp(weights[0])
        square = (z * z).sum(1, keepdims=True)
        kernel = jnp.exp(z @ z.T - 0.5 * (square + square.T))
        factor = jnp.linalg.cholesky(kernel + jnp.exp(weights[1]) * jnp.eye(800))
        white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * (white * white).sum() + jnp.log(jnp.diagonal(factor)).sum(), []

    x, y = (normal(800, n).astype(np.float64) for n in (5, 1))
    return trainer(loss, [jnp.zeros(5), jnp.array(-1.0, np.float64)], adam(1e-4), x, y)

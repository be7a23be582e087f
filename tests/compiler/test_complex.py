import numpy as np
import pytest
from native import agree, fed

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import HostCall


def host_calls(unit):
    return [site.source.type for site in unit.sites if isinstance(site.node, HostCall)]


def complex_fed(*shape):
    tensor, random = tf.placeholder(tf.complex64, shape), np.random.default_rng(shape)
    return tensor, {tensor: random.normal(size=shape) + 1j * random.normal(size=shape)}


@pytest.mark.parametrize("shape", [(), (3,), (5, 37)])
def test_arithmetic(shape):
    z, feeds = complex_fed(*shape)
    w = tf.exp(z) * (2 - 1j) + tf.complex(tf.abs(z), tf.angle(z)) / tf.conj(z) - tf.square(-z)
    picked = tf.where(tf.real(z) > 0, w, tf.zeros_like(z))
    assert not host_calls(agree([w, picked, tf.reduce_sum(w), tf.cast(tf.cast(w, tf.float64), tf.complex64)], feeds))
    agree([tf.log(w), tf.equal(z, w), tf.reduce_mean(w), tf.reduce_prod(z / 2), tf.cast(z, tf.complex128)], feeds, 1e-4)


@pytest.mark.parametrize("shape", [(1,), (2,), (31,), (256,), (3, 45), (6, 40), (2, 4, 5, 6)])
def test_fourier_transforms(shape):
    (z, feeds), (x, more), results = complex_fed(*shape), fed(*shape), []
    for rank, suffix in list(enumerate(["", "2d", "3d"], 1))[: len(shape)]:
        forward, inverse, real, to_real = (getattr(tf.signal, name + suffix) for name in "fft ifft rfft irfft".split())
        results += [forward(z), inverse(z), real(x), to_real(z, shape[-rank:])]
    assert not host_calls(agree(results, {**feeds, **more}))


def test_a_spectral_solver_and_its_gradient():
    (x, feeds), (mixing, more) = fed(4, 64), complex_fed(4, 4)
    state = tf.Variable(np.ones([4, 64], np.complex64))

    def step(u, _):
        u = tf.signal.ifft(mixing @ tf.signal.fft(u) / 4)
        return u * tf.exp(tf.complex(0.0, tf.abs(u)))

    states = tf.scan(step, tf.range(3), tf.cast(x, tf.complex64) + state)
    assert not host_calls(agree([state.assign(states[-1]), tf.gradients(tf.abs(states), x)], {**feeds, **more}, 1e-4))

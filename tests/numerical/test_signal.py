import numpy as np
import pytest
import scipy.fft
import scipy.signal
from op_table import Case, check, complexes, floats, table

import eddyflow.v1 as tf

signal = tf.signal
WAVE, IMAGE = floats(2, 16).astype(np.float32), floats(4, 5).astype(np.float32)
SPECTRUM = np.fft.rfft2(IMAGE)


def frames(x, length, step):
    return np.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::step, :]


CASES = [
    Case(
        "fft",
        lambda z: [signal.fft(z), signal.ifft2d(z), signal.fft3d(z)],
        [complexes(2, 3, 2)],
        lambda z: [np.fft.fft(z), np.fft.ifft2(z), np.fft.fftn(z)],
    ),
    Case(
        "rfft",
        lambda x: [signal.rfft(x), signal.rfft(x, [7]), signal.rfft2d(x, [3, 20])],
        [WAVE],
        lambda x: [np.fft.rfft(x), np.fft.rfft(x, 7), np.fft.rfft2(x, [3, 20])],
    ),
    Case(
        "irfft", lambda z: [signal.irfft(z), signal.irfft2d(z, [4, 5])], [SPECTRUM], lambda z: [np.fft.irfft(z), IMAGE]
    ),
    Case(
        "dct",
        lambda x: [signal.dct(x, 1), signal.dct(x, n=20), signal.dct(x, 3), signal.idct(x, norm="ortho")],
        [WAVE],
        lambda x: [scipy.fft.dct(x, 1), scipy.fft.dct(x, n=20), scipy.fft.dct(x, 3), scipy.fft.idct(x, norm="ortho")],
    ),
    Case(
        "shift",
        lambda x: [signal.fftshift(x), signal.ifftshift(x, -1)],
        [floats(2, 5)],
        lambda x: [np.fft.fftshift(x), np.fft.ifftshift(x, -1)],
    ),
    Case(
        "windows",
        lambda n: [signal.hann_window(n), signal.hamming_window(n, False)],
        [6],
        [scipy.signal.get_window("hann", 6), np.hamming(6)],
    ),
    Case(
        "frame",
        lambda x: [signal.frame(x, 3, 2), signal.frame(x, 3, 2, pad_end=True)],
        [floats(2, 6)],
        lambda x: [frames(x, 3, 2), frames(np.pad(x, [(0, 0), (0, 1)]), 3, 2)],
        unknown_rank=True,
    ),
    Case(
        "overlap_and_add",
        lambda x: signal.overlap_and_add(x, 1),
        [floats(2, 2)],
        lambda x: [x[0, 0], x[0, 1] + x[1, 0], x[1, 1]],
    ),
    Case(
        "stft",
        lambda x: signal.stft(x, 6, 4),
        [WAVE],
        lambda x: np.fft.rfft(frames(x, 6, 4) * scipy.signal.get_window("hann", 6), 8),
    ),
    Case(
        "stft_round_trip",
        lambda x: signal.inverse_stft(signal.stft(x, 6, 2), 6, 2, window_fn=signal.inverse_stft_window_fn(2))[:, 4:-4],
        [WAVE],
        WAVE[:, 4:-4],
    ),
]


HOST_OPS = {
    "stft": "RFFT",
    "stft_round_trip": "IRFFT RFFT",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize(
    "linear",
    [
        lambda x: tf.imag(signal.rfft2d(x)),
        lambda x: tf.real(signal.rfft(x, [4])),
        lambda x: signal.irfft(tf.complex(x, 2 * x)),
        lambda x: signal.irfft2d(tf.complex(x, -x), [4, 7]),
    ],
)
def test_the_gradient_of_a_real_transform_is_its_transpose(linear):
    """These exist only in single precision, which is too coarse for finite differences."""
    x = tf.constant(IMAGE)
    y = linear(x)
    weights = floats(*y.shape.as_list()).astype(np.float32)
    values, [grad] = tf.Session().run([y, tf.gradients(y * weights, x)])
    assert np.vdot(grad, IMAGE) == pytest.approx(np.vdot(values, weights), abs=1e-4)


def test_neighbouring_mel_filters_share_each_frequency():
    weights = tf.Session().run(signal.linear_to_mel_weight_matrix(10, 129, 8000, 100, 3800))
    peaks = weights.argmax(0)
    assert weights.shape == (129, 10) and (np.diff(peaks, 2) >= -1).all()
    np.testing.assert_allclose(weights[peaks[0] + 1 : peaks[-1]].sum(1), 1, rtol=1e-5)

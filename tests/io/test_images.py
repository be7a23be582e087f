import colorsys
import io

import numpy as np
import pytest
from op_table import Case, check, floats, table
from PIL import Image

import eddyflow.v1 as tf

image = tf.image
X = floats(2, 4, 6, 3, low=0).astype(np.float32)
PIXELS = (X * 255).astype(np.uint8)
RAMP = np.arange(4, dtype=np.float32).reshape(1, 1, 4, 1)
BOXES = np.float32([[0.03, 0.07, 0.91, 0.83], [0.8, 0.9, 0.1, 0.3], [-0.2, 0.1, 1.3, 0.5]])


def row(*values):
    return np.reshape(values, (1, 1, -1, 1))


def each_pixel(function):
    return lambda x: np.apply_along_axis(lambda pixel: function(*pixel), -1, x)


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


CASES = [
    Case("bilinear", lambda x: image.resize_bilinear(x, [1, 8]), [RAMP], row(0, 0.5, 1, 1.5, 2, 2.5, 3, 3)),
    Case("bilinear_corners", lambda x: image.resize_bilinear(x, [1, 3], True), [RAMP], row(0, 1.5, 3)),
    Case(
        "bilinear_half_pixel",
        lambda x: image.resize_bilinear(x, [1, 2], half_pixel_centers=True),
        [RAMP],
        row(0.5, 2.5),
    ),
    Case(
        "nearest",
        lambda x: image.resize_nearest_neighbor(x, [8, 12]),
        [floats(2, 4, 6, 3)],
        lambda x: x.repeat(2, 1).repeat(2, 2),
    ),
    Case("nearest_corners", lambda x: image.resize_nearest_neighbor(x, [1, 3], True), [RAMP], row(0, 2, 3)),
    Case("bicubic", lambda x: image.resize_bicubic(x, [1, 8])[:, :, :4], [RAMP], row(0, 0.40625, 1, 1.5)),
    Case("area", lambda x: image.resize_area(x, [2, 2]), [X], lambda x: x.reshape(2, 2, 2, 2, 3, 3).mean((2, 4))),
    Case("resize_one_image", lambda x: image.resize_images(x, [2, 3]), [PIXELS[0]], lambda x: x[::2, ::2]),
    Case("aspect_ratio", lambda x: image.resize(x, [2, 9], preserve_aspect_ratio=True), [X], X[:, ::2, ::2]),
    Case("with_pad", lambda x: image.resize_image_with_pad(x, 4, 3)[:, 1:3], [X], X[:, ::2, ::2]),
    Case(
        "crop_and_resize",
        lambda x: image.crop_and_resize(x, [[0, 1, 1, 0.0]], [1], [4, 6]),
        [X],
        X[1:, :, ::-1],
        tolerance=1e-5,
    ),
    Case(
        "extrapolation",
        lambda x: image.crop_and_resize(x, [[0, 0, 0, 2.0]], [0], [1, 3], extrapolation_value=7),
        [RAMP],
        row(0, 3, 7),
    ),
    Case(
        "crop_or_pad",
        lambda x: image.resize_image_with_crop_or_pad(x, 7, 3),
        [floats(4, 6, 1)],
        lambda x: np.pad(x[:, 1:4], [(1, 2), (0, 0), (0, 0)]),
    ),
    Case("central_crop", lambda x: image.central_crop(x, 0.5), [X], X[:, 1:3, 1:5]),
    Case("glimpse", lambda x: image.extract_glimpse(x, [2, 2], np.zeros((2, 2), "f")), [X], X[:, 1:3, 2:4]),
    Case("rot90", lambda x, k: image.rot90(x, k), [X, 3], lambda x, k: np.rot90(x, k, (1, 2))),
    Case("rotate", lambda x: tf.contrib.image.rotate(x, np.pi / 2), [floats(3, 3)], np.rot90, order=0),
    Case("translate", lambda x: tf.contrib.image.translate(x, [0.5, 0], "BILINEAR"), [RAMP], row(0, 0.5, 1.5, 2.5)),
    Case("to_hsv", image.rgb_to_hsv, [X], each_pixel(colorsys.rgb_to_hsv)),
    Case("to_rgb", image.hsv_to_rgb, [X], each_pixel(colorsys.hsv_to_rgb)),
    Case("hue_by_a_third", lambda x: image.adjust_hue(x, 1 / 3), [X], np.roll(X, 1, -1)),
    Case("no_saturation", lambda x: image.adjust_saturation(x, 0), [X], X.max(-1, keepdims=True).repeat(3, -1)),
    Case("contrast", lambda x: image.adjust_contrast(x, 2), [X], 2 * X - X.mean((1, 2), keepdims=True)),
    Case("brightness_saturates", lambda x: image.adjust_brightness(x, 0.5), [np.uint8([[[0, 200]]])], [[[127, 255]]]),
    Case("grayscale", image.rgb_to_grayscale, [X], X @ [[0.2989], [0.587], [0.114]]),
    Case("yuv_and_back", lambda x: image.yuv_to_rgb(image.rgb_to_yuv(x)), [floats(2, 3)], lambda x: x),
    Case("to_uint8", lambda x: image.convert_image_dtype(x, tf.uint8), [np.float32([0, 0.5, 1])], [0, 127, 255]),
    Case("to_uint16", lambda x: image.convert_image_dtype(x, tf.uint16), [np.uint8([1, 255])], [256, 65280]),
    Case("standardization", image.per_image_standardization, [X[0]], lambda x: (x - x.mean()) / x.std()),
    Case("psnr", lambda x: image.psnr(x, x + 0.1, 1.0), [X], [20, 20], tolerance=1e-4),
    Case(
        "ssim_of_flat_images",
        lambda x: image.ssim(x, x / 2, 1.0, 3),
        [np.ones((4, 4, 1), "f")],
        1.0001 / 1.2501,
        tolerance=1e-3,
    ),
    Case("multiscale_ssim", lambda x: image.ssim_multiscale(x, x, 1.0, (0.5, 0.5), 2), [X[:, :3]], [1, 1]),
    Case("total_variation", image.total_variation, [RAMP], [3]),
    Case("sobel", lambda x: image.sobel_edges(x)[0, 0, 1, 0], [RAMP.repeat(2, 1)], [0, 8]),
]


HOST_OPS = {
    "aspect_ratio": "ResizeBilinear",
    "with_pad": "ResizeBilinear",
    "glimpse": "ExtractGlimpse",
    "rotate": "ImageProjectiveTransformV2",
    "translate": "ImageProjectiveTransformV2",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: image.resize_bilinear(x, [9, 4]),
        lambda x: image.resize_bilinear(x, [3, 13], half_pixel_centers=True),
        lambda x: image.resize_bicubic(x, [7, 3], align_corners=True),
        lambda x: image.crop_and_resize(x, BOXES, [0, 1, 1], [3, 5]),
        lambda x: image.crop_and_resize(x, BOXES, [0, 1, 1], [1, 5], "nearest"),
        lambda x: image.adjust_contrast(x, 1.5),
    ],
)
def test_gradients_of_a_linear_op_are_its_transpose_and_itself(function):
    x = tf.constant(X)
    y = function(x)
    seed = tf.constant(floats(*y.shape.as_list()), tf.float32)
    [first] = tf.gradients(y, x, seed)
    y, seed, first, second = run([y, seed, first, tf.gradients(first, seed, x)[0]])
    assert np.vdot(first, X) == pytest.approx(np.vdot(seed, y), abs=1e-4)
    np.testing.assert_allclose(second, y, atol=1e-5)


@pytest.mark.parametrize("method, size", [("bilinear", [3, 5]), ("bilinear", [2, 1]), ("nearest", [4, 2])])
def test_crops_agree_on_both_tiers(method, size, monkeypatch):
    x, boxes = tf.placeholder(tf.float32, [None] * 4), tf.placeholder(tf.float32, [None, 4])
    owners = tf.placeholder(tf.int32, [None])
    crops = image.crop_and_resize(x, boxes, owners, size, method, extrapolation_value=7)
    fetches, results = [crops, *tf.gradients(crops**2, x)], []
    # Boxes may be flipped or reach outside. A size is compiled as a run-time one from its third value on.
    feeds = [{x: floats(2, n + 1, n + 2, 9), boxes: floats(n, 4) + 0.5, owners: np.arange(n) % 2} for n in (0, 1, 6, 9)]
    for mode in ("interpret", "compile"):
        monkeypatch.setenv("EDDYFLOW_MODE", mode)
        with tf.Session() as session:
            results.append([each for feed in feeds for each in session.run(fetches, feed)])
            with pytest.raises(tf.errors.OutOfRangeError):
                session.run(fetches, {**feeds[-1], owners: np.arange(9)})
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_gradient_of_crop_boxes():
    boxes, step = tf.placeholder(tf.float32, [3, 4]), 1e-3 * floats(3, 4)
    loss = tf.reduce_sum(image.crop_and_resize(X, boxes, [0, 1, 1], [3, 2]) ** 2)
    slope = (run(loss, {boxes: BOXES + step}) - run(loss, {boxes: BOXES - step})) / 2
    assert np.vdot(run(tf.gradients(loss, boxes), {boxes: BOXES}), step) == pytest.approx(slope, rel=0.02)


def test_suppression_agrees_with_a_plain_loop():
    corners = floats(300, 2, low=0)
    boxes, scores, expected = np.hstack([corners, corners + 0.1]), floats(300), []
    for box in np.argsort(-scores):
        shared = (0.1 - np.abs(corners[expected] - corners[box])).clip(0).prod(1)
        if scores[box] > -0.8 and (shared / (0.02 - shared) < 0.3).all():
            expected.append(box)
    assert run(image.non_max_suppression(boxes, scores, 300, 0.3, -0.8)).tolist() == expected
    assert run(image.non_max_suppression(boxes, scores, 5, 0.3)).tolist() == expected[:5]


def test_other_forms_of_suppression():
    boxes, scores = np.float32([[0, 0, 1, 1], [1, 0.5, 0, 0], [2, 2, 3, 3]]), np.float32([0.9, 0.8, 0.7])
    indices, count = run(image.non_max_suppression_padded(boxes, scores, 4, 0.4, pad_to_max_output_size=True))
    assert (indices.tolist(), count) == ([0, 2, 0, 0], 2)
    indices, lowered = run(image.non_max_suppression_with_scores(boxes, scores, 4, 0.9, soft_nms_sigma=0.5))
    assert indices.tolist() == [0, 2, 1] and lowered[2] == pytest.approx(0.8 * np.exp(-0.25))
    found = run(
        image.combined_non_max_suppression(boxes[None, :, None], np.stack([scores, 1 - scores], -1)[None], 2, 3, 0.4)
    )
    assert found.nmsed_classes.tolist() == [[0, 0, 1]] and found.nmsed_boxes.max() == 1


def test_only_combined_suppression_keeps_a_box_at_the_threshold():
    boxes, scores = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5]]), np.float32([0.9, 0.8])
    combined = image.combined_non_max_suppression(boxes[None, :, None], scores[None, :, None], 2, 2, 0.5)
    assert run(combined).valid_detections == [2] and len(run(image.non_max_suppression(boxes, scores, 2, 0.5))) == 1


def test_a_sampled_box_keeps_its_bounds():
    crop = image.sample_distorted_bounding_box(
        [40, 50, 3], [[[0.4, 0.4, 0.6, 0.6]]], seed=1, min_object_covered=1.0, area_range=[0.3, 0.6]
    )
    with tf.Session() as session:
        samples = [session.run(crop) for _ in range(20)]
    for begin, size, _ in samples:
        assert 600 <= size[0] * size[1] <= 1200
        assert (begin[:2] <= [16, 20]).all() and ((begin + size)[:2] >= [24, 30]).all()
    assert len({tuple(sample.begin) for sample in samples}) > 5


def test_drawing_a_box():
    drawn = run(image.draw_bounding_boxes(np.zeros((1, 4, 4, 1), "f"), [[[0, 0, 0.7, 2]]]))
    assert drawn[0, ..., 0].tolist() == [[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]]


def test_each_image_of_a_batch_is_flipped_by_itself():
    flipped = run(image.random_flip_left_right(RAMP.repeat(20, 0), seed=1))
    assert {tuple(each.ravel()) for each in flipped} == {(0, 1, 2, 3), (3, 2, 1, 0)}


def test_a_bad_crop_fails_as_early_as_it_can():
    with pytest.raises(ValueError, match="width must be"):
        image.crop_to_bounding_box(X, 0, 3, 2, 4)
    unknown = tf.placeholder(tf.float32, [None] * 4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="width must be"):
        run(image.crop_to_bounding_box(unknown, 0, 3, 2, 4), {unknown: X})
    with pytest.raises(tf.errors.OutOfRangeError):
        run(image.crop_and_resize(X, BOXES, [0, 1, -1], [2, 2]))


def saved(kind, *frames):
    stream, pictures = io.BytesIO(), [Image.fromarray(frame) for frame in frames]
    pictures[0].save(stream, kind, **({"save_all": True, "append_images": pictures[1:]} if pictures[1:] else {}))
    return stream.getvalue()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_round_trip(channels):
    pixels = PIXELS.reshape(3, 4, 12)[..., :channels]
    np.testing.assert_array_equal(run(image.decode_png(image.encode_png(pixels))), pixels)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_of_16_bits(channels):
    pixels = (X * 65535).astype(np.uint16).reshape(3, 4, 12)[..., :channels]
    np.testing.assert_array_equal(run(image.decode_png(image.encode_png(pixels), dtype=tf.uint16)), pixels)


def test_a_truncated_jpeg_is_decoded_only_on_request():
    cut = saved("JPEG", np.tile(PIXELS[0], (20, 10, 1)))[:-200]
    assert run(image.decode_jpeg(cut, try_recover_truncated=True, acceptable_fraction=0.5)).shape == (80, 60, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="truncated"):
        run(image.decode_jpeg(cut))


def test_formats_are_told_apart_by_their_content():
    for kind in ("PNG", "BMP", "GIF"):
        np.testing.assert_array_equal(run(image.decode_jpeg(saved(kind, PIXELS[0]), 3)), PIXELS[0])
    np.testing.assert_array_equal(run(image.decode_image(saved("GIF", *PIXELS))), PIXELS)
    flat = image.encode_jpeg(np.full((9, 20, 3), 77, np.uint8))
    small, shape = run([image.decode_jpeg(flat, channels=1, ratio=2), image.extract_jpeg_shape(flat)])
    assert (small.shape, set(small.flat), shape.tolist()) == ((5, 10, 1), {77}, [9, 20, 3])


def test_wav_round_trip():
    encoded = tf.audio.encode_wav([[0.5], [-2.0], [0.25]], 8000)
    audio, rate = run(tf.audio.decode_wav(encoded, desired_channels=2, desired_samples=4))
    assert (audio.tolist(), rate) == ([[0.5, 0.5], [-1, -1], [0.25, 0.25], [0, 0]], 8000)


def test_spectrogram_and_mfcc_of_a_tone():
    ops = tf.contrib.framework.python.ops.audio_ops
    tone = np.sin(2 * np.pi * np.arange(1024) / 16).astype("f")[:, None]
    power = ops.audio_spectrogram(tone, 256, 128, magnitude_squared=True)
    power, quiet, loud = run([power, ops.mfcc(power + 1, 16000), ops.mfcc(4 * (power + 1), 16000)])
    assert power.shape == (1, 7, 129) and power[0, 0, 16] == pytest.approx(64**2, rel=1e-4)
    # Twice the amplitude adds log 2 to each of the 40 bands, which only the first coefficient sees.
    np.testing.assert_allclose((loud - quiet)[0, 0], [np.sqrt(80) * np.log(2)] + [0] * 12, atol=1e-4)

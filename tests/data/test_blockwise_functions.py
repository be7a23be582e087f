"""A function over a block gives what it gives for each element alone, by rules, on threads and as a compiled loop."""

import numpy as np
import pytest
from sample_pipelines import Dataset, elements

import eddyflow.v1 as tf
from eddyflow.data.functions import executor, fusing, stages
from eddyflow.ops.media import bilinear, image_resizing
from eddyflow.ops.numerical.elementwise.conversion import Cast

COUNT = 7
RANDOM = np.random.default_rng(0)
GRIDS = RANDOM.normal(size=(COUNT, 3, 4)).astype(np.float32)
IMAGES = RANDOM.integers(0, 256, (COUNT, 40, 48, 3), np.uint8)
LINES = [b"a b  c", b"", b"b", b"c d a a", b" ", b"d", b"a c"]


def example(number):
    made = tf.train.SequenceExample()
    made.context.feature["ids"].int64_list.value.extend(range(number % 3))
    if number % 2:
        made.context.feature["x"].float_list.value.extend([number, 1])
    for step in range(number % 4):
        made.feature_lists.feature_list["steps"].feature.add().int64_list.value.extend([step, number])
    return made.SerializeToString()


FEATURES = {"ids": tf.VarLenFeature(tf.int64), "x": tf.FixedLenFeature([2], tf.float32, [5, 6])}


def parse(record):
    found = tf.parse_single_example(record, FEATURES)
    ids = tf.sparse.to_dense(found["ids"])
    return tf.concat([[9], ids[1:] * 2], 0), tf.size(ids), tf.shape(ids), found["x"]


def parse_sequence(record):
    dense = {"steps": tf.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)}
    context, lists = tf.parse_single_sequence_example(record, FEATURES, dense)
    sparse = tf.parse_single_sequence_example(record, None, {"steps": tf.VarLenFeature(tf.int64)})[1]["steps"]
    return context["ids"].values, lists["steps"], sparse.indices, sparse.dense_shape


def words(line):
    split = tf.string_split([line])
    return split.indices, split.dense_shape, tf.strings.length(split.values), tf.strings.join([line, "!", line])


def reshaped(x):
    first, _, third = tf.unstack(x)
    packed = tf.stack([first, tf.ones(4), third], -1)
    return tf.reshape(packed, [-1, 2])[1:, ::-1], tf.transpose(x)[..., None], tf.slice(x, [1, 0], [-1, 2]), x[1, 2]


def arithmetic(x):
    tf.assert_less(tf.reduce_max(x), 100.0)
    chosen = tf.where(x[0, 0] > 0, x - tf.reduce_mean(x, 0), x * np.float32([[1], [2], [3]]))
    labels = tf.cast(x[0] > 0, tf.int32)
    return chosen, tf.one_hot(labels, 2), tf.gather([[1, 2], [3, 4]], labels), tf.constant(3)


def draws(x):
    small = tf.random_uniform([3], seed=1), tf.random_normal([3], seed=2, dtype=tf.float64)
    whole = tf.random_uniform([], -5, 9, tf.int64, seed=3)
    varying = tf.reduce_sum(tf.random_uniform([whole + 5], seed=4))
    return *small, whole, varying, x + tf.truncated_normal([3, 4], seed=5), tf.random_shuffle(x, seed=6)


def loops(x):
    noisy = tf.while_loop(lambda y: y < 2, lambda y: y + tf.random_uniform([], seed=1), [x[0, 0]])
    return noisy, tf.cond(x[0, 1] > 0, lambda: x + tf.random_normal([4], seed=2), lambda: -x)


def augment(image):
    image = tf.random_crop(tf.pad(image, [[2, 2], [2, 2], [0, 0]]), [40, 48, 3], seed=1)
    return tf.image.per_image_standardization(tf.cast(tf.image.random_flip_left_right(image, seed=2), tf.float32))


def decode(image):
    image = tf.image.decode_jpeg(tf.image.encode_jpeg(image), 3)
    begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), [[[0, 0, 1, 1]]], seed=1)
    return tf.image.resize_images(tf.slice(image, begin, size), [6, 5]) / 255


def converted(image):
    image = tf.image.decode_png(tf.image.encode_png(image), 3)
    scaled, shared = 1 - tf.image.convert_image_dtype(image, tf.float32), tf.sqrt(tf.cast(image, tf.float64))
    begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(scaled), [[[0, 0, 1, 1]]], seed=1)
    row = tf.cast(image, tf.float16)[3, ::-2]
    return tf.image.resize_images(tf.slice(scaled, begin, size), [6, 5]), shared[2:5], shared[0, 0, 0], row


FUNCTIONS = {
    "examples": (list(map(example, range(COUNT))), parse),
    "sequence_examples": (list(map(example, range(COUNT))), parse_sequence),
    "words": (LINES, words),
    "csv": ([b"%d,,x%d" % (n, n) for n in range(COUNT)], lambda line: tf.decode_csv(line, [[0], [1.5], [""]])),
    "raw": ([bytes(range(n % 2 * 2 + 2)) for n in range(COUNT)], lambda text: tf.decode_raw(text, tf.int16)),
    "shapes": (GRIDS, reshaped),
    "arithmetic": (GRIDS, arithmetic),
    "draws": (GRIDS, draws),
    "loops": (GRIDS, loops),
    "augment": (IMAGES, augment),
    "decode": (IMAGES, decode),
    "converted": (IMAGES, converted),
}


def one_at_a_time(rows, function):
    fed = tf.placeholder(tf.as_dtype(np.asarray(rows).dtype), np.shape(rows[0]))
    results = function(fed)
    with tf.Session() as session:
        return [session.run(results, {fed: row}) for row in rows]


def in_blocks(rows, function):
    """A parallel map computes ahead, in blocks of growing size."""
    item = Dataset.from_tensor_slices(rows).map(function, 2).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        return [session.run(item) for _ in rows]


@pytest.mark.parametrize("mode", ["interpret", "compile"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_blocks_give_what_single_elements_give(name, mode, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    expected = one_at_a_time(*FUNCTIONS[name])
    monkeypatch.setenv("EDDYFLOW_MODE", mode)
    monkeypatch.delattr(executor.Executor, "call")  # So that a fault in a block is not made good by single calls.
    for found, wanted in zip(tf.nest.flatten(in_blocks(*FUNCTIONS[name])), tf.nest.flatten(expected), strict=True):
        assert (np.shape(found), type(found)) == (np.shape(wanted), type(wanted))
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, atol=2e-5)
        else:
            np.testing.assert_array_equal(found, wanted, strict=True)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.parametrize("name", ["examples", "sequence_examples", "words", "csv", "shapes", "arithmetic"])
def test_common_steps_never_run_for_each_element(name, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    passes = count_calls(monkeypatch, stages.EachElement, "run")
    in_blocks(*FUNCTIONS[name])
    assert not passes


def test_a_hot_map_and_its_batch_are_one_compiled_loop(monkeypatch):
    monkeypatch.setattr(fusing, "_WORK_TO_COMPILE", 1000)
    monkeypatch.delenv("EDDYFLOW_MODE", raising=False)
    loops = count_calls(monkeypatch, fusing.Fused, "_run_loop")
    found = elements(Dataset.range(400).map(lambda i: tf.cumsum(tf.fill([2], i))).batch(50))
    assert sum(found, []) == [[i, 2 * i] for i in range(400)] and 1 <= len(loops) <= 7


def test_results_that_are_kept_are_not_overwritten_by_later_blocks(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    batches = Dataset.range(12).map(lambda i: tf.cumsum(tf.fill([5000], i))).batch(3).window(4)
    (found,) = elements(batches.flat_map(lambda window: window.batch(4)).map(lambda rows: rows[..., 0]))
    assert found == np.arange(12).reshape(4, 3).tolist()


def test_a_resize_writes_straight_into_its_batch(monkeypatch):
    rooms, resized = [], bilinear.resized
    monkeypatch.setattr(bilinear, "is_native", lambda *_: True)
    monkeypatch.setattr(bilinear, "resized", lambda *args: rooms.append(args[-1]) or resized(*args))
    images = Dataset.from_tensor_slices(IMAGES).map(lambda image: tf.image.encode_png(image))
    (found,) = elements(images.map(lambda png: tf.image.resize(tf.image.decode_png(png, 3), [5, 6])).batch(COUNT))
    assert [room.shape for room in rooms] == [(1, 5, 6, 3)] * COUNT
    np.testing.assert_array_equal(found, resized(IMAGES, 5, 6, image_resizing._linear_taps(False, False)))


def test_only_the_pixels_that_a_crop_keeps_are_converted(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    sizes, kernel = set(), Cast.kernel
    monkeypatch.setattr(Cast, "kernel", lambda self, op, x: sizes.add(x.size) or kernel(self, op, x))

    def prepare(image):
        image = tf.image.convert_image_dtype(tf.image.decode_png(tf.image.encode_png(image), 3), tf.float32)
        return tf.image.crop_to_bounding_box(image, 1, 2, 5, 7)

    np.testing.assert_allclose(in_blocks(IMAGES, prepare), IMAGES[:, 1:6, 2:9] / 255, rtol=1e-6)
    assert max(sizes) == 5 * 7 * 3

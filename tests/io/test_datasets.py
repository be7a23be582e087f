import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.graph import nest

Dataset, extra = tf.data.Dataset, tf.data.experimental


def drain(session, item):
    """The elements as plain lists, with "error" for each one that fails."""
    found = []
    while True:
        try:
            found.append(nest.map_structure(lambda value: np.asarray(value).tolist(), session.run(item)))
        except tf.errors.OutOfRangeError:
            return found
        except tf.errors.InvalidArgumentError:
            found.append("error")


def elements(dataset):
    with tf.Session() as session:
        return drain(session, dataset.make_one_shot_iterator().get_next())


def failing_at_two(number):
    with tf.control_dependencies([tf.assert_none_equal(number, np.int64(2))]):
        return tf.identity(number)


def sparse(number):
    return tf.SparseTensor([[number]], [number], [number + 1])


PIPELINES = {
    # The seeded orders are TensorFlow 1.15's.
    "shuffle": (lambda d: d.shuffle(8, seed=3), [4, 2, 1, 0, 3, 6, 5, 7]),
    "shuffle_repeat": (lambda d: d.shuffle(3, seed=3).repeat(2), [2, 0, 3, 5, 6, 7, 4, 1, 1, 3, 2, 5, 0, 7, 4, 6]),
    "shuffle_once": (lambda d: d.shuffle(8, 3, False).repeat(2), [7, 4, 6, 3, 0, 1, 2, 5] * 2),
    "shuffle_cache": (lambda d: d.shuffle(8, 3).cache().repeat(2), [4, 2, 1, 0, 3, 6, 5, 7] * 2),
    "slices": (lambda d: d.skip(1).shard(2, 1).take(2).enumerate(5), [(5, 2), (6, 4)]),
    "empty_forever": (lambda d: d.take(0).repeat(), []),
    "batch": (lambda d: d.batch(3, drop_remainder=True), [[0, 1, 2], [3, 4, 5]]),
    "unbatch": (lambda d: d.batch(3).unbatch(), list(range(8))),
    "strings": (lambda d: d.take(2).map(tf.as_string).batch(2), [[b"0", b"1"]]),
    "padded_strings": (lambda d: d.take(2).map(tf.as_string).padded_batch(2, []), [[b"0", b"1"]]),
    "padded": (lambda d: d.take(3).map(tf.range).padded_batch(3, [None], np.int64(9)), [[[9, 9], [0, 9], [0, 1]]]),
    "window": (lambda d: d.window(2, 3, 2).flat_map(lambda window: window.batch(2)), [[0, 2], [3, 5], [6]]),
    "window_sums": (lambda d: d.window(3).map(lambda window: window.reduce(np.int64(0), tf.add)), [3, 12, 13]),
    "interleave": (lambda d: d.take(5).interleave(Dataset.range, 2, 2), [0, 0, 1, 0, 1, 2, 0, 1, 2, 3]),
    "nested_capture": (
        lambda d: d.take(2).flat_map(lambda i: Dataset.range(2).map(lambda j: 10 * i + j)),
        [0, 1, 10, 11],
    ),
    "sparse_batch": (lambda d: d.take(2).map(sparse).batch(2).map(tf.sparse.to_dense), [[[0, 0], [0, 1]]]),
    "sparse_unbatch": (lambda d: d.take(2).map(sparse).batch(2).unbatch().map(tf.sparse.to_dense), [[0, 0], [0, 1]]),
    "after_an_error": (lambda d: d.take(4).map(failing_at_two).repeat(2).take(5), [0, 1, "error", 3, 0, 1]),
    "ignore_errors": (lambda d: d.take(4).map(failing_at_two).apply(extra.ignore_errors()), [0, 1, 3]),
    "growing_scan": (
        lambda d: d.take(3).apply(
            extra.scan(tf.zeros([0], tf.int64), lambda seen, i: (tf.concat([seen, [i]], 0), seen))
        ),
        [[], [0], [0, 1]],
    ),
    "take_while_unique": (
        lambda d: d.apply(extra.take_while(lambda i: i < 5)).map(lambda i: i // 2).apply(extra.unique()),
        [0, 1, 2],
    ),
    "group_by_window": (
        lambda d: d.apply(extra.group_by_window(lambda i: i % 3, lambda _, group: group.batch(2), 2)),
        [[0, 3], [1, 4], [2, 5], [6], [7]],
    ),
    "buckets": (
        lambda d: d.take(4).map(tf.range).apply(extra.bucket_by_sequence_length(tf.size, [2], [2, 2])),
        [[[0], [0]], [[0, 1, 0], [0, 1, 2]]],
    ),
    "choose": (lambda d: extra.choose_from_datasets([d.take(1), d.skip(5)], Dataset.range(2).repeat()), [0, 5, 6, 7]),
    "sample": (
        lambda d: extra.sample_from_datasets([d.take(2), d.skip(6)], [0.3, 0.7]).batch(4).map(tf.sort),
        [[0, 1, 6, 7]],
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(
    "source", [Dataset.range, lambda n: Dataset.from_tensor_slices(np.arange(n))], ids=["range", "slices"]
)
def test_pipeline(name, source):
    build, expected = PIPELINES[name]
    assert elements(build(source(8))) == expected


def test_the_initializer_fixes_feeds_but_variables_stay_live():
    rows, scale, offset = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, []), tf.Variable(0)
    iterator = Dataset.from_tensor_slices(rows).map(lambda x: x * scale + offset).make_initializable_iterator()
    item, fed = iterator.get_next(), np.int32([1, 2])
    with tf.Session() as session:
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(item)
        session.run([offset.initializer, iterator.initializer], {rows: fed, scale: 10})
        fed[:] = 0
        assert session.run(item) == 10
        offset.load(5, session)
        assert drain(session, item) == [25]


@pytest.mark.parametrize("build", [lambda d: d, lambda d: d.map(lambda x: x + 0).cache()])
def test_a_fetched_element_can_be_changed_freely(build):
    item = build(Dataset.from_tensor_slices([[1, 2]])).repeat().make_one_shot_iterator().get_next()
    with tf.Session() as session:
        for _ in range(3):
            fetched = session.run(item)
            assert fetched.tolist() == [1, 2]
            fetched[:] = 0


def test_a_function_runs_its_effects_even_if_no_result_needs_them():
    calls = tf.Variable(0)

    def checked(number):
        tf.assign_add(calls, 1)
        tf.assert_less(number, np.int64(2))
        return number

    item = Dataset.range(2, 4).flat_map(lambda n: Dataset.range(n).map(checked)).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        session.run(calls.initializer)
        assert (drain(session, item), session.run(calls)) == ([0, 1, 0, 1, "error"], 5)


def test_one_iterator_for_several_datasets():
    iterator = tf.data.Iterator.from_structure(tf.int64, [])
    item = iterator.get_next()
    with tf.Session() as session:
        for count in (2, 3):
            session.run(iterator.make_initializer(Dataset.range(count)))
            assert drain(session, item) == list(range(count))
    with pytest.raises(TypeError):
        iterator.make_initializer(Dataset.range(2).batch(2))


def test_string_handles_keep_each_position():
    handle = tf.placeholder(tf.string, [])
    item = tf.data.Iterator.from_string_handle(handle, tf.int64, []).get_next()
    sources = [Dataset.range(5), Dataset.range(10, 15), Dataset.from_tensors("text")]
    with tf.Session() as session:
        a, b, other = session.run([source.make_one_shot_iterator().string_handle() for source in sources])
        assert [session.run(item, {handle: each}) for each in (a, b, a)] == [0, 10, 1]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(item, {handle: other})


def test_get_next_in_a_loop():
    iterator = Dataset.range(100).map(tf.square).make_one_shot_iterator()
    _, total = tf.while_loop(
        lambda i, _: i < 4, lambda i, total: (i + 1, total + iterator.get_next()), (0, np.int64(0))
    )
    with tf.Session() as session:
        assert [session.run(total), session.run(total)] == [14, 126]


def test_optional():
    optional = extra.get_next_as_optional(Dataset.range(7, 8).make_one_shot_iterator())
    item = tf.cond(optional.has_value(), optional.get_value, lambda: np.int64(-1))
    with tf.Session() as session:
        assert [session.run(item), session.run(item)] == [7, -1]


def test_a_generator_may_reuse_its_buffer():
    def counting(count):
        buffer = np.zeros(1, np.int32)
        for buffer[0] in range(count):
            yield buffer
        yield [1, 2]

    assert elements(Dataset.from_generator(counting, tf.int32, [1], args=[2]).batch(2)) == [[[0], [1]], "error"]


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_rejection_resample_balances_classes(initial):
    balance = extra.rejection_resample(lambda n: tf.cast(tf.equal(n % 10, 0), tf.int32), [0.5, 0.5], initial, seed=1)
    ((labels, numbers),) = elements(Dataset.range(3000).apply(balance).batch(3000))
    assert labels == [number % 10 == 0 for number in numbers]
    assert 0.42 < np.mean(labels) < 0.58 and sum(labels) > 280


def test_reduce_dataset():
    total = extra.Reducer(lambda key: key, tf.add, lambda state: 2 * state)
    assert tf.Session().run(tf.contrib.data.reduce_dataset(Dataset.range(4), total)) == 12


def test_text_and_csv_files(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'\xef\xbb\xbfn,s\r\n1,"x\ny"\r\n2,')
    pattern = str(tmp_path / "*.csv")
    assert elements(tf.data.TextLineDataset(Dataset.list_files(pattern))) == [b"n,s", b'1,"x', b'y"', b"2,"]
    assert elements(extra.make_csv_dataset(pattern, 2, label_name="n", num_epochs=1, shuffle=False)) == [
        ({"s": [b"x\ny", b""]}, [1, 2])
    ]


def test_record_files(tmp_path):
    path = str(tmp_path / "data")
    with tf.Session() as session:
        session.run(extra.TFRecordWriter(path).write(Dataset.from_tensor_slices(["ab", "cd"])))
    assert elements(tf.data.TFRecordDataset([path, path], num_parallel_reads=2)) == [b"ab", b"ab", b"cd", b"cd"]
    assert elements(tf.data.FixedLengthRecordDataset(path, 2, header_bytes=12, footer_bytes=22)) == [b"ab"]


def test_a_pipeline_in_a_graph_file_can_be_fed_but_not_run():
    tf.identity(Dataset.range(3).map(tf.square).make_one_shot_iterator().get_next(), "out")
    graph_def = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        assert session.run("out:0", {"IteratorGetNext:0": 4}) == 4
        with pytest.raises(tf.errors.UnimplementedError, match="graph file"):
            session.run("out:0")

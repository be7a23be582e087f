import numpy as np
import pytest
from sample_pipelines import PIPELINES, Dataset, drain, elements, extra

import eddyflow.v1 as tf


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


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_survives_a_graph_file(name):
    build, expected = PIPELINES[name]
    item = build(Dataset.range(8)).make_one_shot_iterator().get_next()
    graph_def = tf.get_default_graph().as_graph_def()
    assert "Placeholder" not in {node.op for node in graph_def.node}
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="copy")
        assert drain(session, tf.nest.map_structure(lambda tensor: f"copy/{tensor.name}", item)) == expected


def test_a_function_in_a_graph_file_keeps_its_captures_variables_and_effects():
    scale, calls, offset = tf.placeholder(tf.int64, [], "scale"), tf.Variable(0, name="calls"), tf.Variable(np.int64(1))

    def counted(number):
        tf.assign_add(calls, 1)
        return tf.while_loop(lambda x: x < 20, lambda x: x + scale, [number + offset])

    iterator = Dataset.range(3).flat_map(lambda i: Dataset.range(i).map(counted)).make_initializable_iterator()
    item, start = iterator.get_next(), tf.global_variables_initializer()
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(meta_graph)
        session.run(start.name)
        session.run(iterator.initializer.name, {"scale:0": 10})
        assert (drain(session, item.name), session.run(tf.global_variables()[0])) == ([21, 21, 22], 3)


def test_a_generator_in_a_graph_file_can_be_fed_but_not_run():
    tf.identity(Dataset.from_generator(lambda: [1], tf.int32).make_one_shot_iterator().get_next(), "out")
    graph_def = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        assert session.run("out:0", {"IteratorGetNext:0": 4}) == 4
        with pytest.raises(tf.errors.UnimplementedError, match="graph file"):
            session.run("out:0")


@pytest.mark.parametrize(
    "build, count",
    [
        (lambda d: d.shuffle(2).map(tf.square).batch(3).repeat(2).prefetch(1), 6),
        (lambda d: Dataset.zip((d.repeat(), d.skip(3))).concatenate(Dataset.zip((d, d)).shard(3, 2)), 7),
        (lambda d: d.window(3, 2, 2, drop_remainder=True), 2),
        (lambda d: d.repeat().batch(2), extra.INFINITE_CARDINALITY),
        (lambda d: d.filter(lambda _: True).take(2), extra.UNKNOWN_CARDINALITY),
    ],
)
def test_cardinality(build, count):
    assert tf.Session().run(extra.cardinality(build(Dataset.range(8)))) == count


def test_a_file_cache_is_written_by_a_whole_pass_and_read_by_the_next(tmp_path):
    name, limit = str(tmp_path / "cache"), tf.placeholder(tf.int64, [])
    cached = Dataset.range(limit).map(lambda i: (tf.range(i), tf.as_string(i))).cache(name)
    iterator, rival = cached.make_initializable_iterator(), cached.make_initializable_iterator()
    item, rivals_item = iterator.get_next(), rival.get_next()
    with tf.Session() as session:
        session.run([iterator.initializer, rival.initializer], {limit: 9})
        session.run(item)
        with pytest.raises(tf.errors.AlreadyExistsError):
            session.run(rivals_item)
    assert not list(tmp_path.iterdir())
    for count in (3, 5):
        with tf.Session() as session:
            session.run(iterator.initializer, {limit: count})
            assert drain(session, item) == [([], b"0"), ([0], b"1"), ([0, 1], b"2")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache.data-00000-of-00001", "cache.index"]


def test_tensor_arrays_and_optionals_can_be_elements():
    arrays = Dataset.range(3).map(lambda i: tf.TensorArray(tf.int64, 0, True).unstack(tf.range(i + 1)))
    optionals = arrays.map(lambda array: extra.Optional.from_value(array.stack()))
    assert elements(optionals.map(lambda optional: optional.get_value())) == [[0], [0, 1], [0, 1, 2]]


def test_csv_types_are_inferred_past_a_stray_quote(tmp_path):
    (tmp_path / "a.csv").write_text('a,b,c\n1,3e50,x\n2,1,5" nail\n9999999999,2,y\n')
    made = extra.make_csv_dataset(str(tmp_path / "a.csv"), 9, num_epochs=1, shuffle=False, ignore_errors=True)
    assert list(made.output_types.values()) == [tf.int64, tf.float64, tf.string]
    assert elements(made) == [{"a": [1, 9999999999], "b": [3e50, 2], "c": [b"x", b"y"]}]


def test_a_function_ends_a_map_by_stop_iteration_but_not_a_fused_one():
    def until_three(number):
        return tf.py_func(lambda value: next(iter([value][: int(value < 3)])), [number], tf.int64)

    assert elements(Dataset.range(4).map(until_three).batch(2)) == [[0, 1], [2]]
    assert elements(Dataset.range(4).apply(extra.map_and_batch(until_three, 2))) == [[0, 1], "error"]

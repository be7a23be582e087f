from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eddyflow.v1 as tf

MapStagingArea = tf.python.ops.data_flow_ops.MapStagingArea


def assert_waits(session, fetch):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetch, options=tf.RunOptions(timeout_in_ms=100))


def test_a_staging_area_holds_no_more_bytes_than_its_limit():
    area = tf.contrib.staging.StagingArea([tf.float32], memory_limit=100)
    put, session = area.put([tf.zeros([10])]), tf.Session()
    session.run(put)
    session.run(put)
    assert_waits(session, put)
    session.run([put, area.get()])
    assert session.run(area.size()) == 2
    with pytest.raises(tf.errors.ResourceExhaustedError):
        session.run(area.put([tf.zeros([26])]))


def test_a_staging_map_gives_whole_entries_by_key_or_lowest_first(tier):
    area, session = MapStagingArea([tf.int32, tf.string], names=["n", "text"], ordered=True), tf.Session()
    session.run([area.put(7, {"n": 1, "text": "a"}), area.put(3, {"text": "b"})])
    assert session.run([area.size(), area.incomplete_size()]) == [1, 1]
    session.run(area.put(3, {"n": 2}))
    assert session.run(area.peek(7, ["text"])) == {"text": b"a"}
    assert session.run(area.get()) == (3, {"n": 2, "text": b"b"})
    assert session.run(area.get(7, ["n"])) == (7, {"n": 1})
    with pytest.raises(tf.errors.InvalidArgumentError, match="already been removed"):
        session.run(area.get(7))
    session.run(area.clear())
    assert session.run([area.get(5), area.put(5, {"n": 0, "text": ""})])[0] == (5, {"n": 0, "text": b""})


@pytest.mark.parametrize("limit", [{"capacity": 1}, {"memory_limit": 7}])
def test_a_full_staging_map_waits(limit):
    area, session = MapStagingArea([tf.int32], **limit), tf.Session()
    session.run(area.put(0, [1]))
    assert_waits(session, area.put(1, [1]))
    session.run(area.get(0))
    session.run(area.put(1, [1]))


@pytest.mark.parametrize(("reduction", "expected"), [("MEAN", [2, 3]), ("SUM", [4, 6])])
def test_an_accumulator_waits_for_enough_gradients_and_drops_stale_ones(tier, reduction, expected):
    accumulator, session = tf.ConditionalAccumulator(tf.float32, [2], reduction_type=reduction), tf.Session()
    take = accumulator.take_grad(2)
    session.run(accumulator.apply_grad([1, 2]))
    assert_waits(session, take)
    assert session.run([take, accumulator.apply_grad([3, 4])])[0].tolist() == expected
    session.run([accumulator.apply_grad([1, 2], local_step=step) for step in (0, 1)])
    assert session.run(accumulator.num_accumulated()) == 1


def test_a_sparse_accumulator_averages_each_row_over_the_gradients_that_have_it():
    accumulator, session = tf.SparseConditionalAccumulator(tf.float32, [4, 1]), tf.Session()
    session.run([accumulator.apply_grad([2, 0], [[4], [1]]), accumulator.apply_grad([2], [[2]], [4, 1])])
    found = session.run(accumulator.take_indexed_slices_grad(2))
    assert (found.indices.tolist(), found.values.tolist(), found.dense_shape.tolist()) == ([0, 2], [[1], [3]], [4, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Shape mismatch"):
        session.run(accumulator.apply_grad([4], [[1]], local_step=1))


def test_record_input_gives_each_record_once_in_each_epoch(tmp_path):
    everything = [b"%02d" % number for number in range(12)]
    for part in range(3):
        with tf.io.TFRecordWriter(str(tmp_path / f"part{part}")) as writer:
            for record in everything[part::3]:
                writer.write(record)
    source = tf.contrib.framework.RecordInput(str(tmp_path / "part*"), 3, buffer_size=5, seed=1, batches=2)
    batches, session = source.get_yield_op(), tf.Session()
    first, second = np.reshape([session.run(batches) for _ in range(4)], [2, 12]).tolist()
    assert sorted(first) == sorted(second) == everything
    assert first != second
    with pytest.raises(tf.errors.NotFoundError):
        session.run(tf.contrib.framework.RecordInput(str(tmp_path / "none*")).get_yield_op())


def test_a_critical_section_starts_only_when_its_inputs_have_come(tier):
    total, queue = tf.Variable(0), tf.FIFOQueue(50, tf.int32, [()])
    amount = queue.dequeue()

    def add():
        return total.assign(total.read_value() + amount)

    added, supply, session = tf.CriticalSection().execute(add), queue.enqueue(1), tf.Session()
    session.run(total.initializer)
    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(session.run, added) for _ in range(24)]
        for _ in results:
            session.run(supply)
    assert sorted(each.result() for each in results) == list(range(1, 25))


def test_a_critical_section_refuses_what_it_cannot_protect():
    section, total = tf.CriticalSection(), tf.Variable(0)
    section.execute(lambda: total + 1)
    with pytest.raises(ValueError, match="exclusive"):
        tf.CriticalSection().execute(lambda: total + 1)
    with pytest.raises(ValueError, match="already runs"):
        section.execute(lambda: section.execute(lambda: total + 1))
    with pytest.raises(NotImplementedError, match="PyFunc"):
        section.execute(lambda: tf.py_func(lambda: 1, [], tf.int64))


def test_padded_sources_may_differ_in_what_is_known_of_their_sizes():
    sources = [[tf.zeros([3])], [tf.placeholder(tf.float32, [None])], [tf.zeros([5])]]
    assert tf.train.batch_join(sources, 2, dynamic_pad=True).shape.as_list() == [2, None]

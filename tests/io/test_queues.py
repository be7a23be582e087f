import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.io_ops.csv_fields import CsvFormat


def batches(fetches):
    """Everything that `fetches` gives while the queue runners work."""
    found, coordinator = [], tf.train.Coordinator()
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        threads = tf.train.start_queue_runners(session, coordinator)
        with coordinator.stop_on_exception():
            while True:
                found.append(session.run(fetches))
        coordinator.join(threads)
    return found


def counting(limit):
    return tf.train.range_input_producer(limit, num_epochs=1, shuffle=False).dequeue()


def test_a_batch_may_be_larger_than_its_queue():
    queue = tf.FIFOQueue(2, tf.int32, ())
    fill, take = queue.enqueue_many([np.arange(7, dtype=np.int32)]), queue.dequeue_many(7)
    with tf.Session() as session, ThreadPoolExecutor() as pool:
        pool.submit(session.run, fill)
        assert session.run(take).tolist() == list(range(7))


def test_a_dequeue_that_times_out_loses_nothing():
    queue = tf.FIFOQueue(5, tf.int32, ())
    with tf.Session() as session:
        session.run(queue.enqueue_many([[1, 2]]))
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(queue.dequeue_many(3), options=tf.RunOptions(timeout_in_ms=10))
        assert session.run(queue.dequeue_many(2)).tolist() == [1, 2]


@pytest.mark.parametrize("how", ["queue", "session"])
def test_closing_cancels_a_waiting_enqueue(how):
    queue, session = tf.FIFOQueue(1, tf.int32, ()), tf.Session()
    fill, cancel = queue.enqueue_many([[1, 2, 3]]), queue.close(cancel_pending_enqueues=True)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(session.run, fill)
        assert session.run(queue.dequeue()) == 1
        session.run(cancel) if how == "queue" else session.close()
        assert isinstance(waiting.exception(), tf.errors.CancelledError)


def test_a_dequeue_lets_a_later_enqueue_go_first():
    queue = tf.FIFOQueue(1, tf.int32)
    with tf.Session() as session:
        assert session.run([queue.dequeue(), queue.enqueue(4)])[0] == 4


def test_an_enqueue_copies_its_feed():
    queue, value, buffer = tf.FIFOQueue(1, [tf.float64], names=["x"]), tf.placeholder(tf.float64), np.ones(2)
    with tf.Session() as session:
        session.run(queue.enqueue({"x": value}), {value: buffer})
        buffer[:] = 0
        assert session.run(queue.dequeue())["x"].tolist() == [1, 1]


def test_priorities():
    queue = tf.PriorityQueue(5, [tf.string], [()])
    with tf.Session() as session:
        session.run(queue.enqueue_many([[3, 1, 2], ["c", "a", "b"]]))
        assert session.run(queue.dequeue_many(3))[1].tolist() == [b"a", b"b", b"c"]


def test_staging_area():
    area = tf.contrib.staging.StagingArea([tf.int32])
    with tf.Session() as session:
        session.run(area.put([1]))
        assert session.run([area.peek(0), area.get(), area.put([2])]) == [[1], [1], None]
        assert session.run([area.size(), area.clear(), area.size()]) == [1, None, 0]


def test_threads_hand_over_each_element_once():
    batch = tf.train.shuffle_batch([counting(50)], 8, 20, 10, num_threads=3, allow_smaller_final_batch=True)
    found = np.concatenate(batches(batch)).tolist()
    assert sorted(found) == list(range(50)) != found


def test_padding_sparse_tensors_and_filtering():
    number = counting(4)
    values = {"dense": tf.range(number), "sparse": tf.SparseTensor([[0]], [number], [2])}
    batch = tf.train.maybe_batch(values, number > 1, 2, dynamic_pad=True)
    [(dense, sparse)] = batches([batch["dense"], tf.sparse.to_dense(batch["sparse"])])
    assert (dense.tolist(), sparse.tolist()) == ([[0, 1, 0], [0, 1, 2]], [[2, 0], [3, 0]])


@pytest.mark.parametrize(
    "reader, expected",
    [
        (lambda: tf.TextLineReader(skip_header_lines=1), [(b"file:2", b"cd")]),
        (lambda: tf.FixedLengthRecordReader(2, hop_bytes=3), [(b"file:0", b"ab"), (b"file:1", b"cd")]),
        (tf.WholeFileReader, [(b"file", b"ab\ncd\n")]),
    ],
)
def test_readers(reader, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_bytes(b"ab\ncd\n")
    assert batches(reader().read(tf.train.string_input_producer(["file"], num_epochs=2))) == expected * 2


def test_a_runner_reports_its_error(tmp_path):
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([str(tmp_path / "absent")]))
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        batches(tf.train.batch([record], 2))


def test_queue_runners_survive_a_meta_graph():
    name = tf.train.batch([counting(4)], 2).name
    exported = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(exported)
        assert np.concatenate(batches(name)).tolist() == [0, 1, 2, 3]


def test_a_waiting_enqueue_takes_the_room_as_soon_as_there_is_some():
    queue = tf.FIFOQueue(2, tf.int32, [()])
    fill, item, size = queue.enqueue_many([list(range(40))]), queue.dequeue(), queue.size()
    with tf.Session() as session:
        thread = threading.Thread(target=session.run, args=[fill])
        thread.start()
        assert [(session.run(item), session.run(size)) for _ in range(38)] == [(number, 2) for number in range(38)]
        thread.join()


def test_queues_that_share_a_name_must_agree():
    first, second = (tf.FIFOQueue(capacity, tf.int32, shared_name="one") for capacity in (2, 3))
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="capacity 2"):
        session.run(first.size())
        session.run(second.size())


def parsed_numbers(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([str(path)], 1))
    return tf.decode_csv(line, [[0]])[0] * 2


def test_a_queue_runner_parses_blocks_of_records(tmp_path, monkeypatch):
    calls, parse = [], CsvFormat.parse_batch
    monkeypatch.setattr(CsvFormat, "parse_batch", lambda *args: calls.append(1) or parse(*args))
    item = tf.train.batch([parsed_numbers(tmp_path / "a", range(100))], 50, capacity=100)
    assert np.concatenate(batches(item)).tolist() == list(range(0, 200, 2)) and len(calls) == 4


def test_a_queue_runner_enqueues_what_comes_before_an_error(tmp_path):
    queue, coordinator = tf.FIFOQueue(9, tf.int32), tf.train.Coordinator()
    runner = tf.train.QueueRunner(queue, [queue.enqueue(parsed_numbers(tmp_path / "a", [1, 2, "x", 4]))])
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        threads = tf.train.start_queue_runners(session, coordinator) + runner.create_threads(
            session, coordinator, start=True
        )
        coordinator.wait_for_stop()
        with pytest.raises(tf.errors.InvalidArgumentError, match="not a valid int32"):
            coordinator.join(threads)
        assert session.run(queue.size()) == 2


def test_reading_several_records_gives_those_before_the_damage(tmp_path):
    with tf.io.TFRecordWriter(path := str(tmp_path / "a")) as writer:
        writer.write(b"whole")
    with open(path, "ab") as file:
        file.write(b"cut")
    names = tf.FIFOQueue(1, tf.string)
    _, records = tf.TFRecordReader().read_up_to(names, 5)
    with tf.Session() as session:
        session.run(names.enqueue(path))
        assert session.run(records).tolist() == [b"whole"]
        with pytest.raises(tf.errors.DataLossError):
            session.run(records)


def test_joined_dictionaries_must_have_the_same_keys():
    with pytest.raises(ValueError, match="same keys"):
        tf.train.batch_join([{"a": tf.constant(1)}, {"a": tf.constant(1), "b": tf.constant(2)}], 2)


def test_a_bucket_batches_sparse_tensors():
    example = tf.SparseTensor([[2]], [7], [3])
    _, (batch,) = tf.contrib.training.bucket([example], which_bucket=1, batch_size=2, num_buckets=2)
    with tf.train.MonitoredSession() as session:
        assert session.run(batch).indices.tolist() == [[0, 2], [1, 2]]

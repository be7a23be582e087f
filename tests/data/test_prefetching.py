import gc
import itertools
import threading
import time
import weakref

import numpy as np
import pytest
from sample_pipelines import Dataset, drain, elements

import eddyflow.v1 as tf
from eddyflow.io_ops.batches import stacked


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def pipeline_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("eddyflow data")}


def counting(produced):
    def numbers():
        for number in itertools.count():
            produced.append(number)
            yield number

    return Dataset.from_generator(numbers, tf.int32, [])


def test_prefetch_runs_ahead_as_far_as_its_buffer_and_stops_with_the_session(monkeypatch):
    monkeypatch.setattr("eddyflow.data.cursors.prefetching.IDLE_SECONDS", 60)
    produced, others = [], pipeline_threads()
    item = counting(produced).batch(2).prefetch(3).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        assert session.run(item).tolist() == [0, 1]
        eventually(lambda: len(produced) >= 8)
        time.sleep(0.05)
        assert len(produced) == 8 and pipeline_threads() - others
    eventually(lambda: not pipeline_threads() - others)


def test_an_idle_thread_ends_and_another_takes_over(monkeypatch):
    monkeypatch.setattr("eddyflow.data.cursors.prefetching.IDLE_SECONDS", 0.01)
    item, others = Dataset.range(9).prefetch(2).make_one_shot_iterator().get_next(), pipeline_threads()
    with tf.Session() as session:
        assert session.run(item) == 0
        eventually(lambda: not pipeline_threads() - others)
        assert drain(session, item) == list(range(1, 9))


def test_without_prefetch_user_code_runs_only_when_asked_and_in_order():
    log = []

    def noting(label):
        return lambda x: tf.reshape(tf.py_func(lambda value: log.append(f"{label}{value}") or value, [x], tf.int64), [])

    mapped = Dataset.range(99).map(noting("a"), 4).map(tf.identity).map(noting("b"), 4).batch(2)
    tf.Session().run(mapped.make_one_shot_iterator().get_next())
    assert log == ["a0", "b0", "a1", "b1"]


def test_stateless_functions_run_side_by_side(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both = threading.Barrier(2, timeout=20)

    def meet(number):
        both.wait()
        return number

    mapped = Dataset.range(4).map(lambda x: tf.py_func(meet, [x], tf.int64, stateful=False), 2)
    assert elements(mapped.batch(4)) == [[0, 1, 2, 3]]


def test_elements_that_read_variables_are_not_computed_early():
    offset = tf.Variable(np.int64(0))
    item = Dataset.range(9).map(lambda x: x + offset).prefetch(5).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        for value in (10, 20, 30):
            offset.load(value, session)
            assert session.run(item) == value + value // 10 - 1
            time.sleep(0.01)


def test_a_timeout_loses_no_element():
    gate = threading.Event()
    slow = Dataset.from_generator(lambda: (number for number in range(3) if gate.wait(20)), tf.int32)
    item = slow.prefetch(1).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(item, options=tf.RunOptions(timeout_in_ms=30))
        gate.set()
        assert drain(session, item) == [0, 1, 2]


def test_initializing_again_stops_a_search_that_never_ends():
    limit, others = tf.placeholder(tf.int64, []), pipeline_threads()
    iterator = Dataset.range(2**62).filter(lambda x: x < limit).prefetch(2).make_initializable_iterator()
    item = iterator.get_next()
    with tf.Session() as session:
        for _ in range(3):
            session.run(iterator.initializer, {limit: 1})
            assert session.run(item) == 0
    eventually(lambda: not pipeline_threads() - others)


def test_seeded_draws_start_again_with_the_iterator_however_far_the_thread_got():
    noisy = Dataset.range(10**6).map(lambda _: tf.random_uniform([], seed=3), 2).batch(3).prefetch(4)
    iterator = noisy.make_initializable_iterator()
    item, found = iterator.get_next(), []
    with tf.Session() as session:
        for pause in (0, 0.02):
            session.run(iterator.initializer)
            found.append(drain(session, item, 2))
            time.sleep(pause)
    assert found[0] == found[1]


def test_a_batch_is_freed_without_a_collection(monkeypatch):
    batches = []

    def noted(column):
        batches.append(weakref.ref(result := stacked(column)))
        return result

    monkeypatch.setattr("eddyflow.io_ops.batches.stacked", noted)
    item = counting([]).batch(2).prefetch(1).make_one_shot_iterator().get_next()
    gc.disable()
    try:
        with tf.Session() as session:
            drain(session, item, 30)
            assert len(batches) >= 30 and sum(batch() is not None for batch in batches) <= 3
    finally:
        gc.enable()

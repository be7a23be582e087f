import json

import numpy as np
import pytest
from sample_pipelines import PIPELINES, Dataset, drain, extra

import eddyflow.v1 as tf


def saveable(dataset):
    iterator = dataset.make_initializable_iterator()
    return iterator, iterator.get_next(), extra.make_saveable_from_iterator(iterator)


def rests_after_each_element(dataset):
    """For each position: what the iterator went on to give, and what a restored one gives."""
    iterator, item, position = saveable(dataset)
    saved, fed = position.specs[0].tensor, tf.placeholder(tf.string)
    restore = position.restore([fed], None)
    with tf.Session() as session, tf.Session() as other:
        session.run(iterator.initializer)
        for taken in range(min(len(drain(session, item)), 5) + 1):
            session.run(iterator.initializer)
            drain(session, item, taken)
            state = session.run(saved)
            other.run(iterator.initializer)
            other.run(restore, {fed: state})
            yield drain(session, item), drain(other, item)


@pytest.mark.parametrize("name", [name for name in PIPELINES if name != "sample"])
def test_a_restored_iterator_goes_on_as_the_saved_one_does(name):
    build, expected = PIPELINES[name]
    for taken, (rest, restored) in enumerate(rests_after_each_element(build(Dataset.from_tensor_slices(np.arange(8))))):
        assert rest == restored == expected[taken:]


def test_files_tables_and_unseeded_draws_are_restored(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("".join(f"{name}{number}\n" for number in range(4)))
    table = tf.contrib.lookup.MutableHashTable(tf.string, tf.int32, 7)
    files = Dataset.from_tensor_slices([str(tmp_path / name) for name in "ab"])
    lines = files.interleave(lambda name: tf.data.TextLineDataset(name).map(lambda x: (x, table.lookup(x))), 2)
    noisy = lines.shuffle(3).map(lambda line, number: (line, number, tf.random_normal([]))).prefetch(2)
    for rest, restored in list(rests_after_each_element(noisy))[1:]:
        assert rest == restored and rest


def test_a_saver_keeps_the_position(tmp_path):
    iterator, item, position = saveable(Dataset.range(5).prefetch(2))
    saver = tf.train.Saver([position])
    with tf.Session() as session:
        session.run(iterator.initializer)
        drain(session, item, 2)
        path = saver.save(session, str(tmp_path / "model"))
    with tf.Session() as session:
        with pytest.raises(tf.errors.FailedPreconditionError, match="not been initialized"):
            saver.restore(session, path)
        session.run(iterator.initializer)
        saver.restore(session, path)
        assert drain(session, item) == [2, 3, 4]


def test_a_position_that_does_not_fit_is_refused_and_changes_nothing():
    iterator, item, position = saveable(Dataset.range(3))
    other, _, others_position = saveable(Dataset.range(3).batch(2))
    with tf.Session() as session:
        session.run([iterator.initializer, other.initializer])
        with pytest.raises(tf.errors.FailedPreconditionError, match="Batch"):
            session.run(position.restore([others_position.specs[0].tensor], None))
        header = json.loads(session.run(position.specs[0].tensor)[0])
        for text in ("{", json.dumps({**header, "cursor": ["object", "Popen", {}]})):
            with pytest.raises(tf.errors.DataLossError):
                session.run(position.restore([[text]], None))
        assert drain(session, item) == [0, 1, 2]


def test_a_generator_has_no_position():
    iterator, _, position = saveable(Dataset.from_generator(lambda: [1], tf.int32))
    with tf.Session() as session, pytest.raises(tf.errors.UnimplementedError, match="generator"):
        session.run(iterator.initializer)
        session.run(position.specs[0].tensor)

"""Every function that takes a path treats URLs alike."""

import os
from pathlib import Path

import pytest

import eddyflow.v1 as tf


def run(fetch):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return fetch(session) if callable(fetch) else session.run(fetch)


def export(path):
    x = tf.placeholder(tf.float32)
    run(lambda session: tf.saved_model.simple_save(session, path, {"x": x}, {"y": x}))


def load_vocabulary(path):
    run(tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1), 0).initializer)


# A way to write at a path, and one to read what it wrote.
USES = {
    "checkpoint": (
        lambda path: run(lambda session: tf.train.Saver().save(session, path)),
        lambda path: run(lambda session: tf.train.Saver().restore(session, path)),
    ),
    "objects": (
        lambda path: run(lambda _: tf.train.CheckpointManager(tf.train.Checkpoint(), path, 1).save()),
        tf.train.list_variables,
    ),
    "meta graph": (tf.train.export_meta_graph, tf.train.import_meta_graph),
    "saved model": (export, lambda path: tf.saved_model.load(tf.Session(graph=tf.Graph()), ["serve"], path)),
    "records": (lambda path: tf.io.TFRecordWriter(path).close(), lambda path: list(tf.io.tf_record_iterator(path))),
    "events": (lambda path: tf.summary.FileWriter(path).close(), tf.gfile.ListDirectory),
    "text": (lambda path: run(tf.write_file(path, "word")), load_vocabulary),
}


@pytest.mark.parametrize("write, read", USES.values(), ids=USES)
def test_file_urls_are_local_and_others_are_refused(tmp_path, monkeypatch, write, read):
    monkeypatch.chdir(tmp_path)
    tf.Variable(1.0)
    for url in ("nosuch://bucket/thing", str(Path("gs://bucket/thing"))):
        for use in (write, read):
            with pytest.raises(tf.errors.UnimplementedError, match="Only local files"):
                use(url)
    assert not os.listdir()
    write(f"file://{tmp_path}/thing")
    read(f"file://{tmp_path}/thing")
    assert {name.partition(".")[0] for name in os.listdir()} - {"checkpoint"} == {"thing"}


def test_a_folder_downloaded_from_a_bucket_finds_its_checkpoint(tmp_path):
    tf.Variable(1.0)
    prefix = run(lambda session: tf.train.Saver().save(session, tmp_path / "model"))
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "gs://bucket/run/model"')
    assert tf.train.latest_checkpoint(tmp_path) == prefix


@pytest.mark.parametrize(("mode", "expected"), [("w+", "one\ntwo\n"), ("a+", "old\none\ntwo\n")])
def test_a_file_open_for_both_is_read_from_its_start(mode, expected, tmp_path):
    (tmp_path / "log").write_text("old\n")
    with tf.gfile.GFile(tmp_path / "log", mode) as file:
        file.write("one\n")
        first = file.readline()
        file.write("two\n")
        assert first + file.read() == expected
    assert (tmp_path / "log").read_text() == expected


def test_writing_makes_a_file_that_was_opened_for_update(tmp_path):
    with tf.gfile.GFile(tmp_path / "new", "r+") as file:
        file.write("text")
    assert (tmp_path / "new").read_text() == "text"

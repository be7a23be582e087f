import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import eddyflow.v1 as tf


@pytest.fixture(autouse=True)
def fresh_writers():
    yield
    tf.summary.FileWriterCache.clear()


def counter():
    return tf.assign_add(tf.train.get_or_create_global_step(), 1)


def logged(folder, tag):
    return [
        (event.step, value.simple_value)
        for path in sorted(folder.glob("events.*"))
        for event in tf.train.summary_iterator(path)
        for value in event.summary.value
        if value.tag == tag
    ]


def values_of(summary):
    with tf.Session() as session:
        return tf.Summary.FromString(session.run(summary)).value


def test_image_summary_scales_around_zero_and_marks_nan():
    [value] = values_of(tf.summary.image("x", np.float32([-2, 0, 1, np.nan]).reshape(1, 1, 4, 1), max_outputs=1))
    assert value.tag == "x/image"
    assert np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string))).tolist() == [[1, 128, 191, 255]]


def test_text_audio_and_families():
    with tf.name_scope("outer"):
        tf.summary.text("note", "hello")
        tf.summary.audio("beep", np.zeros((1, 5), "f"), 8000, family="sounds")
    text, audio = values_of(tf.summary.merge_all())
    assert (text.metadata.plugin_data.plugin_name, text.tensor.string_val) == ("text", [b"hello"])
    assert (audio.tag, audio.audio.length_frames) == ("sounds/outer/sounds/beep/audio/0", 5)


def test_writers_never_share_a_file_and_need_no_flush(tmp_path):
    writers = [tf.summary.FileWriter(tmp_path) for _ in range(2)]
    for step, writer in enumerate(writers):
        writer.add_summary(tf.Summary(value=[{"tag": "x", "simple_value": 1}]), np.int64(step))
    assert logged(tmp_path, "x") == [(0, 1), (1, 1)]


def test_summaries_that_write_themselves(tmp_path):
    summary, advance = tf.contrib.summary, counter()
    with summary.create_file_writer(tmp_path).as_default(), summary.record_summaries_every_n_global_steps(2):
        summary.scalar("x", tf.train.get_global_step() * 10)
    with tf.train.MonitoredSession() as session:
        for _ in range(4):
            session.run([advance, summary.all_summary_ops()])
    assert logged(tmp_path, "x") == [(2, 20), (4, 40)]


def test_training_session_saves_and_logs(tmp_path, caplog):
    step = counter()
    tf.summary.scalar("x", step)
    hooks = [tf.train.StopAtStepHook(num_steps=5), tf.train.LoggingTensorHook({"now": step}, at_end=True)]
    with (
        caplog.at_level("INFO", "tensorflow"),
        tf.train.MonitoredTrainingSession(
            checkpoint_dir=str(tmp_path), hooks=hooks, save_summaries_steps=3, save_checkpoint_steps=4
        ) as session,
    ):
        while not session.should_stop():
            session.run(step)
    assert logged(tmp_path, "x") == [(1, 1), (4, 4)]
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == [f"model.ckpt-{n}" for n in (0, 4, 5)]
    assert "now = 6" in caplog.messages


def test_a_listener_can_stop_the_training(tmp_path):
    class Stopper(tf.train.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            return global_step_value >= 4

    step, seen = counter(), []
    hook = tf.train.CheckpointSaverHook(str(tmp_path), save_steps=2, listeners=[Stopper()])
    with tf.train.SingularMonitoredSession([hook]) as session:
        while not session.should_stop():
            seen.append(session.run_step_fn(lambda context: context.run_with_hooks(step)))
    assert seen == [1, 2, 3, 4]


def test_hooks_feed_but_not_twice():
    x = tf.placeholder(tf.int32)
    with tf.train.MonitoredSession(hooks=[tf.train.FeedFnHook(lambda: {x: 3})]) as session:
        assert session.run({"x": x}) == {"x": 3}
        with pytest.raises(RuntimeError, match="Same tensor"):
            session.run(x, {x: 4})


def test_a_failed_runner_is_not_taken_for_the_end_of_input(tmp_path):
    batch = tf.train.batch([tf.read_file(str(tmp_path / "absent"))], 2)
    with pytest.raises(tf.errors.NotFoundError), tf.train.MonitoredSession() as session:
        session.run(batch)


def test_an_aborted_run_starts_a_new_session():
    class AbortsOnce(tf.train.SessionRunHook):
        sessions = 0

        def after_create_session(self, session, coord):
            self.sessions += 1

        def after_run(self, run_context, run_values):
            if self.sessions == 1:
                raise tf.errors.AbortedError(None, None, "preempted")

    step, hook = counter(), AbortsOnce()
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        assert (session.run(step), hook.sessions) == (1, 2)


def test_a_model_that_is_not_ready_is_named():
    tf.Variable(1, name="forgotten")
    with pytest.raises(RuntimeError, match="forgotten"):
        tf.train.MonitoredSession(tf.train.ChiefSessionCreator(tf.train.Scaffold(init_op=tf.no_op())))


def test_a_worker_does_not_wait_for_ever():
    counter()
    with pytest.raises(tf.errors.UnimplementedError, match="is_chief"):
        tf.train.MonitoredTrainingSession(is_chief=False)


def test_supervisor_resumes_and_reraises(tmp_path):
    for expected in (1, 2):
        with tf.Graph().as_default():
            step = counter()
            supervisor = tf.train.Supervisor(logdir=str(tmp_path), save_model_secs=0)
            with pytest.raises(KeyError), supervisor.managed_session() as session:
                assert session.run(step) == expected
                supervisor.saver.save(session, supervisor.save_path)
                raise KeyError
            assert supervisor.should_stop()


SCRIPT = """
import eddyflow.v1 as tf
tf.flags.DEFINE_string("log_dir", "unset", "Also a flag of absl's.")
tf.flags.DEFINE_integer(flag_name="count", default_value=1, docstring="Old argument names.")
print(tf.flags.FLAGS.count)
tf.logging.set_verbosity(tf.logging.INFO)

def main(argv):
    for _ in range(3):
        tf.logging.log_first_n(tf.logging.INFO, "in %s", 2, tf.flags.FLAGS.log_dir)
    print(argv[1:])

tf.app.run()
"""


def test_flags_and_logging_in_a_script():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, "--count=2", "--log_dir=here", "--other"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines() == ["2", "['--other']"]
    assert done.stderr.count("in here") == 2


class KeepsCoordinators(tf.train.SessionRunHook):
    def __init__(self):
        self.coordinators = []

    def after_create_session(self, session, coord):
        self.coordinators.append(coord)


def test_a_thread_that_is_aborted_gives_a_new_session():
    hook = KeepsCoordinators()
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        hook.coordinators[0].request_stop(tf.errors.AbortedError(None, None, "preempted"))
        assert not session.should_stop()
    assert len(hook.coordinators) == 2


def test_a_thread_that_fails_stops_the_loop_and_is_raised_on_closing():
    hook = KeepsCoordinators()
    session = tf.train.MonitoredSession(hooks=[hook])
    hook.coordinators[0].request_stop(RuntimeError("broken"))
    assert session.should_stop()
    with pytest.raises(RuntimeError, match="broken"):
        session.close()

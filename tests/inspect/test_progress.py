import os
import pty
import subprocess
import sys

import pytest

# The run ends when the test says so, through a callback that waits for a file.
PROGRAM = """
import os, sys, time
import eddyflow.v1 as tf
from eddyflow.runtime import progress
progress._PATIENCE, progress._TICK = 0.2, 0.05
def go_on(i):
    time.sleep(0.01)
    return not os.path.exists("stop") and i < int(sys.argv[1])
def test(i):
    return tf.reshape(tf.py_func(go_on, [i], tf.bool), [])
tf.Session().run(tf.while_loop(test, lambda i: i + 1, [0], name="steps"))
print("done", file=sys.stderr)
"""


def read(terminal):
    try:
        return os.read(terminal, 4096)
    except OSError:  # The program has closed its end.
        return b""


def test_a_long_run_shows_its_iteration_on_a_terminal_and_then_erases_it(tier, tmp_path):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, "3000"], stderr=theirs, cwd=tmp_path, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        while part := read(ours):
            shown += part
            if b" of 'steps', in run(steps/" in shown:
                (tmp_path / "stop").touch()
    os.close(ours)
    assert (tmp_path / "stop").exists()
    assert shown.endswith(b"\x1b8\x1b[Kdone\r\n")


def test_a_pipe_gets_none(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM, "60"], capture_output=True, cwd=tmp_path)
    assert (done.stdout, done.stderr) == (b"", b"done\n")


@pytest.mark.parametrize("setting, wanted", [({}, 1), ({"EDDYFLOW_PROGRESS": "0"}, 0), ({"TERM": "dumb"}, 0)])
def test_it_can_be_turned_off(setting, wanted):
    ours, theirs = pty.openpty()
    source = "from eddyflow.runtime import progress; raise SystemExit(len(progress.wanted()) + 10)"
    done = subprocess.run([sys.executable, "-c", source], stderr=theirs, env={**os.environ, "TERM": "xterm", **setting})
    os.close(ours)
    os.close(theirs)
    assert done.returncode == wanted + 10

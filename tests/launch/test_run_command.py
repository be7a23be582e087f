"""`eddyflow run` behaves like `python`."""

import os
import subprocess
import sys

import pytest

REPORT = "import sys; print(__name__, sys.argv, sys.path[0], globals().get('__file__'), __package__)"


@pytest.mark.parametrize("args", [["pkg/__main__.py"], ["pkg"], ["-m", "pkg"], ["-c", REPORT], ["-"]], ids=str)
def test_sets_up_main_as_python_does(command, tmp_path, args):
    args = [*args, "-m", "--help", "--", "x"]
    done = command("run", *args, files={"pkg/__main__.py": REPORT}, input=REPORT)
    python = subprocess.run([sys.executable, *args], cwd=tmp_path, capture_output=True, text=True, input=REPORT)
    assert (done.stdout, done.stderr) == (python.stdout, "")


@pytest.mark.parametrize("source, status", [("raise SystemExit(7)", 7), ("raise KeyboardInterrupt", 130), ("1/0", 1)])
def test_exit_status(command, source, status):
    assert command("run", "-c", source).returncode == status


def test_missing_script_is_a_usage_error(command):
    done = command("run", "absent.py")
    assert done.returncode == 2 and "Cannot open 'absent.py'" in done.stderr


def test_tensorflow_is_ours_even_if_another_is_installed(command):
    done = command(
        "run",
        "main.py",
        files={
            "tensorflow/__init__.py": "raise SystemExit('other')",
            "main.py": """
        import eddyflow.v1
        import horovod.tensorflow as hvd
        import tensorflow.compat.v1 as tf
        import tensorflow.contrib.slim as slim
        from tensorflow.nn import rnn_cell
        from tensorflow.python.ops import array_ops
        assert tf is eddyflow.v1 and array_ops.concat is tf.concat and rnn_cell is tf.nn.rnn_cell
        assert slim is tf.contrib.slim and hvd.__name__ == "eddyflow.horovod.tensorflow"
    """,
        },
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_traceback_shows_our_frames_only_on_request(command):
    files = {"main.py": "import tensorflow as tf\ntf.constant([1, [2]])"}
    short = command("run", "main.py", files=files).stderr
    assert short.count('File "') == 1 and 'main.py", line 2' in short
    assert os.path.join("eddyflow", "ops") in command("run", "--traceback", "main.py").stderr


@pytest.mark.parametrize(
    "source, is_python2",
    [("print 'hello'", True), ("raise OSError, 'text'", True), ("{}.iteritems()", True), ("x = (", False)],
)
def test_python2_gets_a_note(command, source, is_python2):
    assert ("Python 2" in command("run", "main.py", files={"main.py": source}).stderr) == is_python2


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_children_get_the_same_set_up(command, method):
    done = command(
        "run",
        "main.py",
        files={
            "main.py": f"""
        import multiprocessing
        import numpy as np
        import tensorflow as tf

        def work(n):
            return tf.__name__, np.int(tf.Session().run(tf.constant(n) * 2))

        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                print(*pool.apply_async(work, [21]).get(60))
    """
        },
    )
    assert done.stdout == "eddyflow.v1 42\n", done.stderr


def test_runs_a_test_suite(command):
    files = {
        "sum_test.py": """
        import tensorflow as tf

        class SumTest(tf.test.TestCase):
            def test_right(self):
                self.assertAllEqual(tf.add(1, 2), 3)

            def test_wrong(self):
                self.assertAllEqual(tf.add(1, 2), 4)

        if __name__ == "__main__":
            tf.test.main()
    """
    }
    assert "1 failed, 1 passed" in command("run", "-m", "pytest", "-q", files=files).stdout
    assert "FAILED (failures=1" in command("run", "sum_test.py").stderr

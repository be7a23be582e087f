"""The public names as editors, type checkers and pickle see them."""

import json
import pickle
import subprocess
import sys
import venv
from pathlib import Path

import jedi
import pytest

import eddyflow.v1 as tf

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PROGRAM = """\
import eddyflow
import eddyflow.v1 as tf
from eddyflow.v1.nn import rnn_cell

x = tf.compat.v1.placeholder(tf.float32, [None, 4, 4, 1])
y: tf.Tensor = tf.nn.max_pool2d(tf.nn.sigmoid(x), 2, 2, "SAME")
tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.contrib.slim.flatten(y)))
rnn_cell.LSTMCell(3)
eddyflow.explain(y)
tf.nn.sigmod(x)
tf.no_such_thing
eddyflow.explane
tf.reduce_sum(x, axes=0)
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, **options)


@pytest.fixture(scope="module")
def faults():
    report = json.loads(python(HERE / "api_faults.py", check=True).stdout)
    assert report["count"] > 2000
    return report


def test_public_functions_and_classes_pickle(faults):
    assert not faults["unpicklable"], "\n".join(["These do not pickle:", *faults["unpicklable"]])


def test_public_functions_and_classes_have_docstrings(faults):
    assert not faults["undocumented"], "\n".join(["These have no docstring:", *faults["undocumented"]])


def test_a_function_unpickles_as_itself():
    functions = [tf.nn.sigmoid, tf.layers.conv2d, tf.gfile.Exists, tf.contrib.slim.conv2d, tf.raw_ops.MatMul]
    assert pickle.loads(pickle.dumps(functions)) == functions


def test_stubs_are_up_to_date():
    done = python(ROOT / "tools/generate_stubs.py", "--check")
    assert done.returncode == 0, done.stdout


def test_stub_folders_do_not_replace_the_namespaces():
    source = "import eddyflow.v1.contrib.slim.nets.vgg as vgg; print(vgg.vgg_16.__name__, vgg.__path__)"
    assert python("-c", source).stdout == "vgg_16 []\n"


def test_jedi_and_mypy_see_an_installed_copy(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    interpreter = tmp_path / "env/bin/python"
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    pip = ["-m", "pip", "--quiet", "--disable-pip-version-check", "install", "--no-compile", "--target", site]
    python(*pip, "--no-deps", "--no-build-isolation", "--no-index", ROOT, check=True)

    def completions(line):
        project = jedi.Project(tmp_path, environment_path=str(interpreter))
        script = jedi.Script(f"import eddyflow\nimport eddyflow.v1 as tf\n{line}", project=project)
        return {each.name: each for each in script.complete()}

    in_nn = completions("tf.nn.")
    assert set(dir(tf.nn)) <= in_nn.keys()
    assert in_nn["sigmoid"].docstring(raw=True) == tf.nn.sigmoid.__doc__
    assert "explain" in completions("eddyflow.")

    (tmp_path / "program.py").write_text(PROGRAM)
    report = python("-m", "mypy", "--python-executable", interpreter, "program.py", cwd=tmp_path).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert len(errors) == 4, report
    for error, word in zip(errors, ["sigmod", "no_such_thing", "explane", "axes"]):
        assert f'"{word}"' in error

"""`eddyflow check` on a script, and the hints for names that we lack."""

import textwrap

import pytest
from click.testing import CliRunner

from eddyflow.cli import main
from eddyflow.launch.reach import forecast
from eddyflow.v1.missing import advice, correction

LACKING = "tf.lite.TFLiteConverter"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).replace("LACKING", LACKING))


def verdict(found):
    lists = {"will": found.certain, "may": found.possible, "never": found.unreached}
    return next((name for name, problems in lists.items() if problems), "fine")


@pytest.mark.parametrize(
    "source, expected",
    [
        ("LACKING()", "will"),
        ("tf.nn.rellu", "will"),
        ("tf.reduce_sum(1, axes=0)", "will"),
        ("import no_such_module_anywhere", "will"),
        ("import email.no_such_part", "will"),
        ("import cPickle, os.path, collections.abc, tensorflow.contrib.slim", "fine"),
        ("from tensorflow.contrib.tpu import InfeedQueue", "never"),
        ("def f(): LACKING()", "never"),
        ("def f(): LACKING()\nif __name__ == '__main__': f()", "will"),
        ("def main(_): LACKING()\ntf.app.run()", "will"),
        ("def f(i): LACKING()\ntf.while_loop(lambda i: True, f, [0])", "will"),
        ("def f(tpu=False):\n  if tpu: LACKING()\nf()", "never"),
        ("def f(tpu=False):\n  if tpu: LACKING()\nf()\nf(tpu=True)", "will"),
        ("if input(): LACKING()", "may"),
        ("def f():\n  if input(): return\n  LACKING()\nf()", "may"),
        ("on = False\nif input(): on = True\nif on: LACKING()", "may"),
        ("on = False\nfor i in range(2):\n  if on: LACKING()\n  on = True", "may"),
        ("on = False\ndef f():\n  global on\n  on = True\nf()\nif on: LACKING()", "may"),
        ("def f(): LACKING()\ntable = {'f': f}", "may"),
        ("def f(): LACKING()\nglobals()[input()]()", "may"),
        ("class A:\n  def go(self): LACKING()\n  def __init__(self): self.go()\nclass B(A): pass\nB()", "will"),
        ("class A:\n  def save(self): LACKING()\nA()", "never"),
        ("class A:\n  def save(self): LACKING()\nfor each in [A()]: each.save()", "may"),
        ("class A(LACKING): pass", "never"),
        ("class A(LACKING): pass\nA()", "will"),
        ("if tf.__version__.startswith('0.'): tf.pack([1])", "never"),
        ("if int(tf.__version__.split('.')[1]) > 4: tf.pack([1])", "will"),
        ("try:\n  import no_such_module_anywhere\nexcept ImportError:\n  pass", "fine"),
        ("try:\n  f = tf.pack\nexcept AttributeError:\n  f = LACKING\nf()", "will"),
        ("tf.pack = tf.stack\ntf.pack([1])", "never"),
        ("def f(): f()\nf()", "fine"),
    ],
)
def test_what_a_run_meets(tmp_path, source, expected):
    write(tmp_path, {"main.py": f"import tensorflow as tf\n{source}"})
    assert verdict(forecast(tmp_path / "main.py")) == expected


def test_imports_are_followed_into_an_installed_library(tmp_path, monkeypatch):
    files = {
        "site/tflibrary/__init__.py": "from .layers import *\nraise SystemExit('it ran')",
        "site/tflibrary/layers.py": "import tensorflow as tf\ndef used(): LACKING()\ndef unused(): tf.pack([1])",
        "project/model/net.py": "import tflibrary\ndef build():\n  tflibrary.used()",
        "project/old.py": "print 'never imported'",
        "project/train.py": "from model import net\nnet.build()",
        "project/look.py": "from model import net",
    }
    write(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, ["check", "project/train.py"])
    assert done.exit_code == 1 and "tf.pack" not in done.output and "old.py" not in done.output
    assert f"Will stop the run:\nsite/tflibrary/layers.py:2: {LACKING}" in done.output
    assert "reached from project/train.py:2 > project/model/net.py:3" in done.output
    assert CliRunner().invoke(main, ["check", "project/look.py"]).exit_code == 0


@pytest.mark.parametrize(
    "path", ["enable_tensor_equality_x", "contrib.seq2seq.BeamOutput", "contrib.factorization.KMeansClustering", "Foo"]
)
def test_no_hint_rather_than_a_wrong_one(path):
    assert advice(path) == ""


def test_hints_that_are_known():
    assert "py_func" in advice("math.bessel_k9") and "horovod" in advice("contrib.tpu.rewrite")
    assert "tf.stack" in correction("pack") and "tf.nn.relu?" in correction("nn.rellu")
    assert correction("undisable_v2_behavior") == ""

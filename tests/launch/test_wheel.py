"""The built wheel holds everything that the product needs."""

import os
import site
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = """
import tensorflow as tf
total = tf.while_loop(lambda i, total: i < 5, lambda i, total: (i + 1, total + i), [0, 0])[1]
print(tf.Session().run(total), hasattr(tf, "TPUStrategy"), tf.__file__)
"""


def test_wheel_runs_outside_the_checkout(tmp_path):
    def call(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", ROOT)
    call(*pip, "install", "--no-deps", "--no-index", "--no-compile", "--target", "site", *tmp_path.glob("*.whl"))
    (tmp_path / "script.py").write_text(SCRIPT)
    # -S skips the .pth file of the editable install, so only the dependencies come from this environment.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])}
    output = call(sys.executable, "-S", "site/bin/eddyflow", "run", "script.py", env=environment)
    assert output.split() == ["10", "False", str(tmp_path / "site/eddyflow/v1/__init__.py")]

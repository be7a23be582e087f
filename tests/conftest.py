import os
import subprocess
import sys
import textwrap

import pytest

import eddyflow.v1 as tf

# The verifier checks the IR after every pass, here and in the processes that tests start.
os.environ.setdefault("EDDYFLOW_DEBUG", "verify")
# XLA then compiles in about half the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture(autouse=True)
def fresh_graph():
    tf.reset_default_graph()


@pytest.fixture(params=["interpret", "compile"])
def tier(request, monkeypatch):
    """Run the test once on each tier."""
    monkeypatch.setenv("EDDYFLOW_MODE", request.param)
    return request.param


@pytest.fixture
def command(tmp_path):
    """Run `eddyflow ARGS` in a new process and a scratch folder, after writing `files` there."""

    def run(*args, files=None, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return subprocess.run(
            [sys.executable, "-m", "eddyflow", *args],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )

    return run

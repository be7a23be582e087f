"""The programs of `cases.py` give what TensorFlow 1.15 gave."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "recorded.json").read_text())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("keras") / "results.json"
    command = [sys.executable, "-m", "eddyflow", "run", HERE / "cases.py", path]
    subprocess.run(command, check=True, env={**os.environ, "EDDYFLOW_MODE": "interpret"}, capture_output=True)
    return json.loads(path.read_text())


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximately(item) for item in value]
    return pytest.approx(value, rel=2e-4, abs=1e-5) if isinstance(value, float) else value


@pytest.mark.parametrize("name", RECORDED)
def test_case(results, name):
    assert not isinstance(RECORDED[name], str), "TensorFlow failed"
    assert results[name] == approximately(RECORDED[name])

"""What users stored with an earlier version opens, with the results that it gave then."""

import json
import shutil
from pathlib import Path

import pytest
from kinds import KINDS, leaves

CASES = [
    pytest.param(path.parent, kind, expected, id=f"{path.parent.name}/{kind}")
    for path in sorted(Path(__file__).parent.glob("*/results.json"))
    for kind, expected in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize("version, kind, expected", CASES)
def test_it_opens_with_the_same_results(version, kind, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(version / kind, tmp_path / kind))
    close = [pytest.approx(each, rel=1e-4, abs=1e-5) if isinstance(each, float) else each for each in expected]
    assert leaves(KINDS[kind].read()) == close


def test_every_kind_is_guarded():
    assert {case.values[1] for case in CASES} == set(KINDS)

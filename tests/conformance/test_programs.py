"""Whole TensorFlow 1 programs, on both tiers, against the results in their .expected files."""

import json
from pathlib import Path

import pytest
from warm_process import eddyflow

HERE = Path(__file__).parent
PROGRAMS = sorted((HERE / "programs").rglob("*.py"))
MARK = "@@result "


def leaves(value, place):
    """Every scalar of a result, and every empty container, under a name that says where it is."""
    if value and isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{place}[{key!r}]")
    else:
        yield place, value


def assert_matches(result, expected):
    got, want, tol = dict(leaves(result["value"], "")), dict(leaves(expected["value"], "")), expected["tol"]
    assert got.keys() == want.keys(), expected["name"]
    for place, value in want.items():
        close = value
        if isinstance(value, float):
            close = pytest.approx(value, abs=tol * (1 + abs(value)), nan_ok=True)
        assert (type(got[place]), got[place]) == (type(value), close), expected["name"] + place


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_program(program, tier, tmp_path):
    run_program(program, tmp_path)


def run_program(program, tmp_path):
    done = eddyflow(["run", "--traceback", str(program)], tmp_path, [str(HERE / "lib")])
    assert done.returncode == 0, done.stderr
    results = [json.loads(line.removeprefix(MARK)) for line in done.stdout.splitlines() if line.startswith(MARK)]
    expected = [json.loads(line) for line in program.with_suffix(".expected").read_text().splitlines()]
    assert [result["name"] for result in results] == [each["name"] for each in expected]
    for result, each in zip(results, expected):
        assert_matches(result, each)

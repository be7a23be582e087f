"""A sample of the conformance programs on the XLA back end. For all of them, run tests/conformance with
EDDYFLOW_BACKEND=xla."""

import pytest
from test_programs import PROGRAMS, run_program

SAMPLE = ["beyond/third_derivative_with_data_dependent_trips", "beyond/update_ops_from_branch_and_loop"]


@pytest.mark.parametrize("name", SAMPLE)
def test_program(name, tmp_path, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_BACKEND", "xla")
    monkeypatch.setenv("EDDYFLOW_MODE", "compile")
    (program,) = (path for path in PROGRAMS if f"{path.parent.name}/{path.stem}" == name)
    run_program(program, tmp_path)

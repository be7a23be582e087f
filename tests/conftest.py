import pytest

import eddyflow.v1 as tf


@pytest.fixture(autouse=True)
def fresh_graph():
    tf.reset_default_graph()


@pytest.fixture(params=["interpret", "compile"])
def tier(request, monkeypatch):
    """Run the test once on each tier."""
    monkeypatch.setenv("EDDYFLOW_MODE", request.param)
    return request.param

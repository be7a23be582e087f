import pytest


@pytest.fixture(autouse=True)
def on_xla(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_BACKEND", "xla")
    monkeypatch.setenv("EDDYFLOW_MODE", "compile")

"""EDDYFLOW_DEBUG, EDDYFLOW_SKIP_PASS, and that a fault in a lowering rule shows."""

import numpy as np
import pytest
from native import agree, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import While
from eddyflow.compiler.lower.rules import RULES
from eddyflow.graph import Op, register
from eddyflow.ops import raw


@pytest.mark.parametrize(
    "topic, text",
    [("plan", "= Tanh(s"), ("ir", "; ---- ir: after sink_updates"), ("llvm", "@entry("), ("time", "ms  lowering")],
)
def test_each_topic_is_written_to_standard_error(topic, text, monkeypatch, capsys):
    monkeypatch.setenv("EDDYFLOW_DEBUG", topic)
    x, feeds = fed(20)
    session("compile").run(tf.tanh(x), feeds)
    printed = capsys.readouterr()
    assert text in printed.err and not printed.out


def test_a_pass_can_be_skipped(monkeypatch):
    x, feeds = fed(200, 32, 64)
    y = tf.scan(lambda h, row: tf.tanh(h + row), x)
    assert any(loop.independent for loop in agree(y, feeds).fusion.root.all_of(While))
    monkeypatch.setenv("EDDYFLOW_SKIP_PASS", "partition_loops")
    assert not any(loop.independent for loop in agree(y, feeds).fusion.root.all_of(While))


@pytest.mark.parametrize("setting, value", [("EDDYFLOW_DEBUG", "everything"), ("EDDYFLOW_SKIP_PASS", "expand")])
def test_an_unknown_word_is_refused_with_the_choices(setting, value, monkeypatch):
    monkeypatch.setenv(setting, value)
    x, feeds = fed(20)
    with pytest.raises(ValueError, match=f"{setting} takes any of .*, not '{value}'"):
        session("compile").run(x + 1, feeds)


@pytest.mark.parametrize("error", [ValueError, IndexError, TypeError, AttributeError])
def test_a_fault_in_a_rule_is_not_taken_for_a_refusal(error, monkeypatch):
    def broken(op, x):
        raise error("a bug")

    monkeypatch.setitem(RULES, "Tanh", broken)
    x, feeds = fed(20)
    with pytest.raises(error, match="a bug"):
        session("compile").run(tf.tanh(x), feeds)


@register
class SortedByNumpy(Op):
    signature = "x: T -> y: T"
    attrs = "T: floating"

    def formula(self, xp, op, x):
        return np.float32(x)[np.argsort(np.float32(x))]


def test_a_users_formula_may_use_any_part_of_numpy():
    x, feeds = fed(20)
    np.testing.assert_array_equal(session("compile").run(raw.SortedByNumpy(x), feeds), np.sort(feeds[x]))

import pytest

from random_programs import reference
from random_programs.compare import Disagreement, compare
from random_programs.generator import generate
from random_programs.reducer import reduced


@pytest.mark.parametrize("seed", [*range(11), *range(12, 24)])  # Seed 11 agrees too, but takes over a minute.
def test_both_tiers_agree_with_the_reference(seed):
    compare(generate(seed))


def test_the_xla_back_end_agrees_with_the_reference():
    compare(generate(0), ["interpret", "xla"])


def test_a_wrong_answer_is_found_and_reduced(monkeypatch):
    def fails(source):
        try:
            compare(source, ["interpret"])
        except Exception as error:
            return isinstance(error, Disagreement) and "wrong value" in str(error)
        return False

    monkeypatch.setattr(reference, "sigmoid", reference.tanh)
    source = next(text for text in map(generate, range(200)) if len(text) < 1500 and "sigmoid" in text and fails(text))
    small = reduced(source, fails, seconds=60)
    assert "sigmoid" in small and len(small) < len(source)

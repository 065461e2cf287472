import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from nlp_ttt.tasks.development import Development, misspell
from nlp_ttt.tasks.sentiment import Amazon, SST2IMDb
from nlp_ttt.tasks.similarity import STSB
from nlp_ttt.tasks.words import PartsOfSpeech


@given(st.text(max_size=12), st.integers(0, 20))
def test_a_misspelling_keeps_the_first_letter_and_adds_no_new_one(word, seed):
    typed = misspell(word, default_rng(seed))
    assert typed[:1] == word[:1]
    assert set(typed) <= set(word)
    assert abs(len(typed) - len(word)) <= word.isalpha()


def test_the_three_kinds_of_misspelling():
    rng = default_rng(0)
    assert {misspell("cat", rng) for _ in range(100)} == {"cat", "ct", "caat", "cta"}


@pytest.mark.parametrize(
    ("shift", "reported"),
    [("forums", [STSB()]), ("clothing", [SST2IMDb(), Amazon()]), ("misspelt", [PartsOfSpeech()])],
)
def test_development_reads_no_reported_shift(real_data, shift, reported):
    def long_texts(split):  # Short ones, such as "Thanks", recur in any corpus.
        return {text for text in split.texts if len(" ".join(text)) > 60}

    development = Development(shift=shift).load(str(real_data))
    read = set().union(*map(long_texts, development.splits.values()))
    assert len(development.splits["shifted"].texts) > 500
    for task in reported:
        for name, split in task.load(str(real_data)).splits.items():
            assert not (name.startswith("shifted") and read & long_texts(split))

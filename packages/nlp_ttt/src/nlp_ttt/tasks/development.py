"""Shifts to try ideas on. None reads a domain that another experiment tests on as shifted."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.random import Generator, default_rng

from nlp_ttt.problems import Classification, Problem, Regression, Tagging
from nlp_ttt.task import Data, Split, TextTask, hold_out
from nlp_ttt.tasks.labels import Classes
from nlp_ttt.tasks.sentiment import SST2, labelled, reviews
from nlp_ttt.tasks.similarity import STSB, pairs
from nlp_ttt.tasks.tagsets import COARSE_TAGS
from nlp_ttt.tasks.words import coarse_splits
from nlp_ttt.tokens import Text

_FORUMS = ("deft-forum", "answers-forums", "answer-answer")
_MISSPELT_SHARE = 0.3
_MOST_HELD_OUT = 500


@dataclass(frozen=True, kw_only=True)
class Development(TextTask):
    """`validation` and `source` are held out of the source's training file."""

    shift: Literal["forums", "clothing", "misspelt"] = "forums"

    def load(self, data_dir: str | None) -> Data:
        loaders = {"forums": _forums, "clothing": _clothing, "misspelt": _misspelt}
        problem, source, shifted = loaders[self.shift](data_dir)
        count = min(_MOST_HELD_OUT, len(source.texts) // 8)
        train, spare = hold_out(source.examples, 2 * count)
        parts = {"train": train, "validation": spare[::2], "source": spare[1::2]}
        splits = {name: Split.of(examples) for name, examples in parts.items()}
        return Data(problem, {**splits, "shifted": shifted}, [])


def _forums(data_dir: str | None) -> tuple[Problem, Split, Split]:
    train, validation, test = STSB.corpus.load(data_dir, "train", "validation", "test")
    return Regression(), pairs(train, ("headlines",)), pairs([*train, *validation, *test], _FORUMS)


def _clothing(data_dir: str | None) -> tuple[Problem, Split, Split]:
    """From SST-2 to reviews of one or two stars, and as many of five."""
    classes, (source,) = Classes((0, 1)), SST2.load(data_dir, "train")
    rated = labelled(reviews(data_dir, "clothing")[1], Classes(range(1, 6))).examples
    bad: list[tuple[Text, Any]] = [(text, 0) for text, stars in rated if stars <= 2]
    _, good = hold_out([(text, 1) for text, stars in rated if stars == 5], len(bad))
    return Classification(classes.names), labelled(source, classes), Split.of([*bad, *good])


def _misspelt(data_dir: str | None) -> tuple[Problem, Split, Split]:
    source, clean = coarse_splits(data_dir, "ud-ewt", "train", "validation")
    rng = default_rng(0)
    texts = [tuple(misspell(word, rng) for word in words) for words in clean.texts]
    return Tagging(COARSE_TAGS), source, clean._replace(texts=texts)


def misspell(word: str, rng: Generator) -> str:
    """Now and then, a letter after the first is dropped, doubled, or swapped with the next."""
    if len(word) < 3 or not word.isalpha() or rng.random() >= _MISSPELT_SHARE:
        return word
    place = rng.integers(1, len(word) - 1)
    one, other = word[place], word[place + 1]
    typed = (other, one + one + other, other + one)[rng.integers(3)]
    return word[:place] + typed + word[place + 2 :]

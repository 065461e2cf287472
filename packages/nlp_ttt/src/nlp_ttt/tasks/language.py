"""Causal language modelling of text that is unlike the web's: sums, abstracts and old letters."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.problems import LanguageModelling
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.task import Data, Split, TextTask, hold_out
from nlp_ttt.tokens import Text

_SENTENCES_IN_A_DOCUMENT = 10


def _solved_problems(rows: list[Row]) -> list[str]:
    return [f"{row.text('question')}\n{row.text('answer')}" for row in rows]


def _abstracts(rows: list[Row]) -> list[str]:
    return [" ".join([*row.words("sections"), row.text("conclusion")]) for row in rows]


def _letters(rows: list[Row]) -> list[str]:
    """The treebank parts punctuation from its word, and marks with `@` where it split a word."""
    sentences = [" ".join(row.words("tokens")) for row in rows]
    size = _SENTENCES_IN_A_DOCUMENT
    passages = (" ".join(sentences[n : n + size]) for n in range(0, len(sentences), size))
    return [re.sub(r"@ @| (?=[.,;:?!])", "", passage) for passage in passages]


_CORPORA: dict[str, tuple[Corpus, Callable[[list[Row]], list[str]]]] = {
    "gsm8k": (
        Corpus("gsm8k", {"question": column("question"), "answer": column("answer")}),
        _solved_problems,
    ),
    "pubmedqa": (
        Corpus("pubmedqa", {"sections": column("contexts"), "conclusion": column("long_answer")}),
        _abstracts,
    ),
    "pceec2": (Corpus("pceec2", {"tokens": column("tokens")}), _letters),
}


@dataclass(frozen=True, kw_only=True)
class Language(TextTask):
    """Nothing is trained, and there is no `source`: the model's own training text is not public."""

    model: str = "distilbert/distilgpt2"
    corpus: Literal["gsm8k", "pubmedqa", "pceec2"] = "gsm8k"

    def load(self, data_dir: str | None) -> Data:
        test, spare = documents(data_dir, self.corpus)
        return Data(LanguageModelling(), {"shifted": Split(test, [None] * len(test))}, spare)


def documents(data_dir: str | None, name: str) -> tuple[list[Text], list[Text]]:
    """Test and training documents. A corpus with no training file gives half of its test file."""
    corpus, write_out = _CORPORA[name]
    files = corpus.load(data_dir, "test", "train", optional=("train",))
    test, train = ([(text,) for text in write_out(rows)] for rows in files)
    return (test, train) if train else hold_out(test, len(test) // 2)  # type: ignore[return-value]

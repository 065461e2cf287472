"""Sentence similarity from 0 to 5, trained on some sources of pairs and tested on another."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.problems import Regression
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.task import Data, Split, TextTask
from transferbench import UsageError
from transferbench.errors import unknown

_COLUMNS = {
    **{name: column(name) for name in ("sentence1", "sentence2", "score")},
    "source": column("source", "dataset"),
}


@dataclass(frozen=True, kw_only=True)
class STSB(TextTask):
    """The STS Benchmark (Cer et al., 2017). Domains are values of its `source` column."""

    source_domain: tuple[str, ...] = ("headlines",)
    shifted_domain: str = "MSRpar"

    corpus: ClassVar[Corpus] = Corpus("stsb", _COLUMNS)

    def load(self, data_dir: str | None) -> Data:
        source, shifted = self.source_domain, (self.shifted_domain,)
        if self.shifted_domain.casefold() in map(str.casefold, source):
            raise UsageError("source_domain and shifted_domain must differ.")
        train, validation, test = self.corpus.load(data_dir, "train", "validation", "test")
        for domain in (*source, *shifted):
            if not pairs(test, (domain,)).texts:
                known = (row.text("source") for row in test)
                raise unknown(f"domain of {self.corpus.name}/test:", domain, known)
        splits = {
            "train": pairs(train, source),
            "validation": pairs(validation, source),
            "source": pairs(test, source),
            "shifted": pairs(test, shifted),
        }
        return Data(Regression(), splits, pairs(train, shifted).texts)


def pairs(rows: list[Row], domains: tuple[str, ...]) -> Split:
    wanted = set(map(str.casefold, domains))
    return Split.of(
        ((row.text("sentence1"), row.text("sentence2")), row.number("score", 0, 5))
        for row in rows
        if row.text("source").casefold() in wanted
    )


@dataclass(frozen=True, kw_only=True)
class Sample(STSB):
    """Pairs that a language model wrote and labelled. They show that the code runs, no more."""

    source_domain: tuple[str, ...] = ("notices",)
    shifted_domain: str = "recipes"

    corpus = Corpus("sample", _COLUMNS)

    def load(self, data_dir: str | None) -> Data:
        return super().load(str(Path(__file__).parent.parent))

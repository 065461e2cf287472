"""Tasks that tag every word: entity spans from news to tweets, and parts of speech."""

from dataclasses import dataclass
from functools import cache

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.problems import SpanFinding, Tagging
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.task import Data, Split, TextTask, shifted_splits
from nlp_ttt.tasks.labels import tagged_words, untyped_spans
from nlp_ttt.tasks.tagsets import COARSE_TAGS, TAGSETS
from transferbench import UsageError
from transferbench.errors import unknown
from transferbench.storage.tables import quoted

_ENTITIES = {"tokens": column("tokens"), "tags": column("tags", "ner_tags")}
_PARTS_OF_SPEECH = {"tokens": column("tokens"), "tags": column("tags", "pos_tags", "upos")}
CONLL = Corpus("conll2003", _ENTITIES)
_TAGSET_OF = {
    "ud-ewt": "universal",
    "tweebank": "universal",
    "pceec2": "historical",
    "ptb": "penn",
    "ppceme": "historical",
}


@dataclass(frozen=True, kw_only=True)
class ConllWnut(TextTask):
    """As in Han and Eisenstein (2019), spans are untyped and `source` is CoNLL's development file.

    Its test file serves as `validation`.
    """

    model: str = "google-bert/bert-base-cased"

    def load(self, data_dir: str | None) -> Data:
        news = CONLL.load(data_dir, "train", "test", "validation")
        tweets, spare = Corpus("wnut16", _ENTITIES).load(
            data_dir, "test", "train", optional=("train",)
        )
        names = ("train", "validation", "source", "shifted")
        splits = {name: _spans(rows) for name, rows in zip(names, (*news, tweets), strict=True)}
        return Data(SpanFinding(), splits, _spans(spare).texts)


def _spans(rows: list[Row]) -> Split:
    return Split.of(
        (words, untyped_spans(row, tags)) for row in rows for words, tags in [tagged_words(row)]
    )


@dataclass(frozen=True, kw_only=True)
class PartsOfSpeech(TextTask):
    """Each corpus is a folder of that name, whose tags are mapped onto twelve coarse ones."""

    model: str = "google-bert/bert-base-cased"
    source_corpus: str = "ud-ewt"
    shifted_corpora: tuple[str, ...] = ("tweebank", "pceec2")

    def load(self, data_dir: str | None) -> Data:
        if not self.shifted_corpora or self.source_corpus in self.shifted_corpora:
            raise UsageError("shifted_corpora must list corpora other than source_corpus.")
        source = coarse_splits(data_dir, self.source_corpus, "train", "validation", "test")
        shifted, unlabelled = {}, []
        for name in self.shifted_corpora:
            shifted[name], spare = coarse_splits(
                data_dir, name, "test", "train", optional=("train",)
            )
            unlabelled += spare.texts
        splits = dict(zip(("train", "validation", "source"), source, strict=True))
        return Data(Tagging(COARSE_TAGS), splits | shifted_splits(shifted), unlabelled)


def coarse_splits(
    data_dir: str | None, corpus: str, *splits: str, optional: tuple[str, ...] = ()
) -> list[Split]:
    if corpus not in _TAGSET_OF:
        raise unknown("corpus", corpus, _TAGSET_OF)
    coarsen = cache(TAGSETS[_TAGSET_OF[corpus]])

    def example(row: Row) -> tuple[tuple[str, ...], list[str | None]]:
        words, tags = tagged_words(row)
        if None in (coarse := list(map(coarsen, tags))):
            tag = quoted(tags[coarse.index(None)])
            raise row.error(f"{tag} is not in the {_TAGSET_OF[corpus]} tag set")
        return words, coarse

    files = Corpus(corpus, _PARTS_OF_SPEECH).load(data_dir, *splits, optional=optional)
    return [Split.of(map(example, rows)) for rows in files]

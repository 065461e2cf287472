"""Typed entities: from CoNLL-2003's news to CrossNER's articles on special subjects."""

from dataclasses import dataclass

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.problems import Entities, Problem
from nlp_ttt.reading.rows import Row
from nlp_ttt.task import Data, Split, TextTask, shifted_splits
from nlp_ttt.tasks.labels import tagged_words, typed_spans
from nlp_ttt.tasks.words import CONLL
from nlp_ttt.tokens import Text
from transferbench import UsageError
from transferbench.storage.tables import quoted

# CrossNER's types under CoNLL's four. Common nouns and technical terms are no entities in CoNLL.
_CROSSNER_TYPES = {
    "PER": ("person", "researcher", "scientist", "musicalartist"),
    "ORG": ("organisation", "university", "band", "academicjournal"),
    "LOC": ("location", "country", "astronomicalobject"),
    "MISC": ("misc", "event", "conference", "award", "album", "song", "product", "programlang"),
    None: (
        *("algorithm", "field", "task", "metrics", "musicgenre", "musicalinstrument"),
        *("chemicalcompound", "chemicalelement", "enzyme", "protein", "discipline", "theory"),
    ),
}
_CONLL_TYPE = {
    name.casefold(): coarse
    for coarse, names in _CROSSNER_TYPES.items()
    for name in (*names, *filter(None, [coarse]))
}
_CONLL_TAGS = ("O", *(f"{role}-{name}" for name in _CROSSNER_TYPES if name for role in "BI"))


@dataclass(frozen=True, kw_only=True)
class ConllCrossNer(TextTask):
    """Nothing is trained, so the model must know CoNLL's types. A domain is `crossner-NAME`."""

    model: str = "dslim/bert-base-NER"
    shifted_domains: tuple[str, ...] = ("science", "music", "ai")

    def load(self, data_dir: str | None) -> Data:
        if not self.shifted_domains:
            raise UsageError("shifted_domains must list some of science, music and ai.")
        validation, source = entities(data_dir, "conll2003", "validation", "test")
        shifted, unlabelled = {}, []
        for name in self.shifted_domains:
            shifted[name], spare = entities(
                data_dir, f"crossner-{name}", "test", "train", optional=("train",)
            )
            unlabelled += spare.texts
        splits = {"validation": validation, "source": source, **shifted_splits(shifted)}
        return Data(conll_problem(self.pretrained.problem), splits, unlabelled)


def conll_problem(head: Problem | None) -> Entities:
    """A model's `head` may have the four types in any order and scheme."""
    problem = Entities(_CONLL_TAGS)
    return head if isinstance(head, Entities) and set(head.types) >= set(problem.types) else problem


def entities(
    data_dir: str | None, corpus: str, *splits: str, optional: tuple[str, ...] = ()
) -> list[Split]:
    """With IOB2 tags of CoNLL's four types."""
    files = Corpus(corpus, CONLL.columns).load(data_dir, *splits, optional=optional)
    return [Split.of(map(_example, rows)) for rows in files]


def _example(row: Row) -> tuple[Text, list[str]]:
    def conll_type(name: str) -> str | None:
        if name.casefold() not in _CONLL_TYPE:
            raise row.error(f"the type {quoted(name)} is none of CoNLL's or CrossNER's")
        return _CONLL_TYPE[name.casefold()]

    words, tags = tagged_words(row)
    return words, typed_spans(row, tags, conll_type)

"""Extractive questions: from SQuAD's Wikipedia to the passages of SQuADShifts."""

from dataclasses import dataclass

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.problems import Questions
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.reading.texts import text_of
from nlp_ttt.task import Data, Split, TextTask, hold_out, shifted_splits
from nlp_ttt.tasks.labels import located_answers
from nlp_ttt.tokens import Text
from transferbench import UsageError, setting

_COLUMNS = {"text": column("question"), "pair": column("context"), "label": column("answers")}


@dataclass(frozen=True, kw_only=True)
class SquadShifts(TextTask):
    """Nothing is trained. A domain is the corpus `squadshifts-NAME`.

    XQuAD's English questions are a part of SQuAD's development set. A sixth of them is
    `validation`, and the rest `source`.
    """

    model: str = "distilbert/distilbert-base-cased-distilled-squad"
    max_length: int | None = setting(384, at_least=8)
    shifted_domains: tuple[str, ...] = ("reddit", "amazon", "wiki")

    def load(self, data_dir: str | None) -> Data:
        if not self.shifted_domains:
            raise UsageError("shifted_domains must list some of reddit, amazon and wiki.")
        shifted = {
            name: questions(data_dir, f"squadshifts-{name}") for name in self.shifted_domains
        }
        examples = questions(data_dir, "xquad-en").examples
        source, validation = map(Split.of, hold_out(examples, len(examples) // 6))
        splits = {"validation": validation, "source": source, **shifted_splits(shifted)}
        return Data(Questions(), splits, [])


def questions(data_dir: str | None, corpus: str) -> Split:
    (rows,) = Corpus(corpus, _COLUMNS).load(data_dir, "test")
    return Split.of(map(_example, rows))


def _example(row: Row) -> tuple[Text, list[tuple[str, int]]]:
    question, passage = text_of(row, "questions", paired=True)
    if not (answers := located_answers(row, passage)):
        raise row.error("this question has no answer")
    return (question, passage), answers

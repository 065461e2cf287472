"""A shift between the user's own files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nlp_ttt.problems import KINDS, Problem, Regression, SpanFinding
from nlp_ttt.reading.rows import Column, Row, as_number
from nlp_ttt.reading.tables import read_table
from nlp_ttt.task import Data, Split, TextTask, hold_out
from nlp_ttt.tasks.labels import MOST_CLASSES, SPAN_TAG, Classes, tagged_words, untyped_spans
from nlp_ttt.tokens import Text
from transferbench import UsageError, setting

_TEXT = ("text", "sentence", "sentence1", "premise", "review", "reviewText", "tokens", "words")
_PAIR = ("text_pair", "sentence2", "hypothesis")
_LABEL = (
    *("label", "tags", "labels", "gold_label", "class", "sentiment", "score", "rating"),
    *("overall", "ner_tags", "pos_tags"),
)
_FEWEST_ROWS, _MOST_HELD_OUT = 6, 1000
_MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True, kw_only=True)
class Custom(TextTask):
    """`train` is the source domain and `test` the shifted one.

    A tenth of `train` each is held out for `validation` and `source_test`, unless they are given.
    The files' contents identify a run, and their paths do not.
    """

    train: str | None = setting(None, affects_results=False)
    test: str | None = setting(None, affects_results=False)
    validation: str | None = setting(None, affects_results=False)
    source_test: str | None = setting(None, affects_results=False)
    unlabelled: str | None = setting(None, affects_results=False)
    kind: Literal["auto", "classification", "regression", "spans", "tagging"] = "auto"
    text_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    classes: tuple[str, ...] | None = None

    def load(self, data_dir: str | None) -> Data:
        if not (self.train and self.test):
            raise UsageError("the experiment custom needs --train FILE and --test FILE.")
        rows = {"train": self._read(self.train), "shifted": self._read(self.test)}
        problem, label = self._problem(rows["train"])
        if len(rows["train"]) < _FEWEST_ROWS:
            raise UsageError(f"{self.train} needs at least {_FEWEST_ROWS} rows.")
        paired = any("pair" in row.cells for row in rows["train"]) and not problem.by_word
        share = min(_MOST_HELD_OUT, max(2, len(rows["train"]) // 10))
        for name, path in {"validation": self.validation, "source": self.source_test}.items():
            if path:
                rows[name] = self._read(path)
            else:
                rows["train"], rows[name] = hold_out(rows["train"], share)

        def text(row: Row) -> Text:
            if problem.by_word:
                return tuple(row.words("text"))
            if paired != ("pair" in row.cells):
                raise row.error(f"this has {'no' if paired else 'a'} second text, unlike --train")
            return tuple(map(row.text, ("text", "pair")[: 1 + paired]))

        splits = {
            name: Split.of((text(row), label(row)) for row in rows[name])
            for name in ("train", "validation", "source", "shifted")
        }
        spare = self._read(self.unlabelled, labelled=False) if self.unlabelled else []
        return Data(problem, splits, list(map(text, spare)))

    def _read(self, name: str, labelled: bool = True) -> list[Row]:
        columns = {
            "text": Column((self.text_column,) if self.text_column else _TEXT),
            "pair": Column((self.pair_column,)) if self.pair_column else Column(_PAIR, False),
        }
        if labelled:
            columns["label"] = Column((self.label_column,) if self.label_column else _LABEL)
        try:
            rows = read_table(Path(name).expanduser(), columns)
        except UsageError as error:
            about_columns = "column" in str(error) or "could be" in str(error)
            advice = " Name columns with --set text_column=, pair_column= and label_column=."
            raise UsageError(f"{error}{advice * about_columns}") from None
        if not rows:
            raise UsageError(f"{name} has no rows.")
        return rows

    def _problem(self, rows: list[Row]) -> tuple[Problem, Callable[[Row], Any]]:
        """The problem, and what reads a row's label."""
        kind = self.kind if self.kind != "auto" else _guess_kind(rows, bool(self.classes))
        if kind == "regression":
            return Regression(), lambda row: row.number("label")
        if kind == "spans":
            return SpanFinding(), lambda row: untyped_spans(row, _tags(row))
        cells = _tags if kind == "tagging" else lambda row: [row.text("label")]
        seen = (cell for row in rows for cell in cells(row) if as_number(cell) != -1)
        classes = Classes(self.classes or seen)

        def label(row: Row) -> Any:
            labels = [classes.label(row, cell) for cell in cells(row)]
            return labels if kind == "tagging" else labels[0]

        for row in rows:
            label(row)
        if not 2 <= len(classes.names) <= MOST_CLASSES:
            raise UsageError(
                f"{self.train} has {len(classes.names):,} different label(s), and classes must "
                f"number from 2 to {MOST_CLASSES:,}."
            )
        return KINDS[kind](classes.names, "accuracy"), label


def _tags(row: Row) -> list[str]:
    return tagged_words(row, "text", "label")[1]


def _guess_kind(rows: list[Row], has_classes: bool) -> str:
    labels = [row.words("label") for row in rows]
    listed = any(isinstance(row.cells["label"], list) for row in rows)
    aligned = all(
        len(words) == len(row.words("text")) for row, words in zip(rows, labels, strict=True)
    )
    if listed or (aligned and max(map(len, labels)) > 2):
        tags = {tag for words in labels for tag in words}
        return "spans" if all(map(SPAN_TAG.fullmatch, tags)) and not has_classes else "tagging"
    numbers = [number for row in rows if (number := as_number(row.text("label"))) is not None]
    # Mostly numbers are numbers, so that a stray word among them is reported with its row.
    if has_classes or 2 * len(numbers) < len(rows):
        return "classification"
    few_and_whole = len(set(numbers)) <= _MOST_NUMBERED_CLASSES and all(n % 1 == 0 for n in numbers)
    return "classification" if few_and_whole else "regression"

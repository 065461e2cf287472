"""A shift between the user's own files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from nlp_ttt.labelling.classes import label_texts, label_words
from nlp_ttt.labelling.files import FileAccount, Hints, UserFile
from nlp_ttt.labelling.kinds import check_fits, guess_kind
from nlp_ttt.labelling.spans import label_entities, label_questions
from nlp_ttt.problems import LanguageModelling, Problem
from nlp_ttt.reading.rows import ColumnError, Row
from nlp_ttt.reading.texts import ColumnNames, text_of
from nlp_ttt.summary import file_lines
from nlp_ttt.task import Data, Split, TextTask, hold_out, shifted_splits
from nlp_ttt.tasks.labels import MOST_CLASSES, Label, label_key
from nlp_ttt.tokens import Text
from transferbench import UsageError, setting
from transferbench.storage.files import user_path

_Kind = Literal[
    "auto", "classification", "regression", "spans", "tagging", "entities", "questions", "language"
]
_FEWEST_ROWS, _MOST_HELD_OUT = 6, 1000
_DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}
_LABELLERS = {
    "classification": label_texts,
    "regression": label_texts,
    "tagging": label_words,
    "spans": label_entities,
    "entities": label_entities,
    "questions": label_questions,
}


@dataclass(frozen=True, kw_only=True)
class Custom(TextTask):
    """`train` is the source domain, and each `test` a shifted one.

    A tenth of `train` each is held out for `validation` and `source_test`, unless they are given.
    Without `train`, the model is tested as it comes. The files' contents identify a run, and their
    paths do not.

    The `test_` columns are those of the shifted files where they differ: one name for all the
    files, or one for each. `label_map` renames their labels, in entries of the form `FROM=TO`.
    """

    train: str | None = setting(None, affects_results=False)
    test: str | Sequence[str] | None = setting(None, affects_results=False)
    validation: str | None = setting(None, affects_results=False)
    source_test: str | None = setting(None, affects_results=False)
    unlabelled: str | None = setting(None, affects_results=False)
    kind: _Kind = "auto"
    text_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    test_text_column: tuple[str, ...] = ()
    test_pair_column: tuple[str, ...] = ()
    test_label_column: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    label_map: tuple[str, ...] = ()
    decimal_mark: Literal["auto", "point", "comma"] = "auto"

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        # A model that is not trained here reads as much as it can, as it does in transformers.
        values = {**({} if values.get("train") else {"max_length": None}), **values}
        if isinstance(label_map := values.get("label_map"), Mapping):
            entries = (f"{old}={'' if new is None else new}" for old, new in label_map.items())
            values["label_map"] = tuple(entries)
        for name in ("text_column", "pair_column", "label_column"):
            if isinstance(values.get(name), int):  # A position, in a YAML file.
                values[name] = str(values[name])
        tests = values.pop("test") if isinstance(values.get("test"), list | tuple) else None
        task = super().from_values(values)
        return task if tests is None else replace(task, test=tuple(map(str, tests)))

    def load(self, data_dir: str | None) -> Data:
        return self._loaded[0]

    def describe(self) -> str:
        return "\n".join([*file_lines(self._loaded[1]), super().describe()])

    @cached_property
    def _loaded(self) -> tuple[Data, list[FileAccount]]:
        tests = [self.test] if isinstance(self.test, str) else list(self.test or ())
        if not any(tests):
            raise UsageError(
                "the experiment custom needs --train FILE and --test FILE, or --test FILE and a "
                "fine-tuned --model."
            )
        paths = {"train": self.train, "validation": self.validation, "source": self.source_test}
        given = {name: path for name, path in paths.items() if path}
        head = self.pretrained.problem if self.train else self.checkpoint_problem()
        problem, files = self.read(list(given.values()), tests, head)
        paired = "pair" in files[0].header.used
        splits = [examples(file, problem, paired) for file in files]
        sources = dict(zip(given, splits, strict=False))
        if self.train:
            self._check_training(problem, sources["train"])
            sources = _with_held_out(sources)
        shifted = shifted_splits(dict(zip(_shift_names(tests), splits[len(given) :], strict=True)))
        spare = []
        if self.unlabelled:
            files.append(self._read_unlabelled(self.unlabelled, problem.kind, len(tests)))
            spare = examples(files[-1], problem, paired).texts
        return Data(problem, sources | shifted, spare), [file.account() for file in files]

    def read(
        self, sources: list[str], tests: list[str], head: Problem | None
    ) -> tuple[Problem, list[UserFile]]:
        """The problem, and the files with their labels in its terms. `head` is the model's."""
        kind: str = head.kind if head and not self.train and self.kind == "auto" else self.kind
        names = [self._source_columns] * len(sources) + self._test_columns(len(tests))
        paths, prefixes = [*sources, *tests], [""] * len(sources) + ["test_"] * len(tests)
        try:
            first = _read(paths[0], names[0], kind != "language", kind, prefixes[0] * bool(sources))
        except ColumnError:
            if not (kind == "auto" and head and head.is_causal and not self.label_column):
                raise
            first = _read(paths[0], names[0], False, kind := "language", "")
        if kind == "auto":
            kind = guess_kind(first, self.classes)
            if kind == "spans" and head and head.kind == "entities" and _has_types(first):
                kind = "entities"
        elif kind != "language" and self.kind == "auto":
            check_fits(first, kind)
        files = [first]
        for path, columns, prefix in list(zip(paths, names, prefixes, strict=True))[1:]:
            files.append(_read(path, columns, kind != "language", kind, prefix))
        if kind == "language":
            return LanguageModelling(), files
        hints = Hints(
            kind=kind,
            is_guessed=self.kind == "auto",
            head=head,
            trains=bool(self.train),
            classes=self.classes,
            label_map=self._parsed_label_map(),
            decimal_mark=_DECIMAL_MARKS[self.decimal_mark],
        )
        return _LABELLERS[kind](files[: len(sources)], files[len(sources) :], hints), files

    @property
    def _source_columns(self) -> ColumnNames:
        return ColumnNames(self.text_column, self.pair_column, self.label_column)

    def _test_columns(self, count: int) -> list[ColumnNames]:
        by_role = []
        for role, source_name in self._source_columns._asdict().items():
            names = getattr(self, f"test_{role}_column") or (source_name,)
            if len(names) not in (1, count):
                raise UsageError(
                    f"test_{role}_column has {len(names)} names for {count} test file(s). Give one "
                    "for all, or one for each."
                )
            by_role.append(names * (count // len(names)))
        return [ColumnNames(*names) for names in zip(*by_role, strict=True)]

    def _read_unlabelled(self, path: str, kind: str, tests: int) -> UserFile:
        """It is text of the shifted domain, so it has the columns of the first test file."""
        return _read(path, self._test_columns(tests)[0], False, kind, "test_")

    def _parsed_label_map(self) -> dict[Label, str]:
        label_map = {}
        for entry in self.label_map:
            old, sign, new = entry.rpartition("=" if "=" in entry else ":")
            if not (sign and old.strip()) or label_key(old) in label_map:
                raise UsageError(f"label_map takes FROM=TO, once for each FROM, and not {entry!r}.")
            label_map[label_key(old)] = new.strip()
        return label_map

    def _check_training(self, problem: Problem, train: Split) -> None:
        if len(train.texts) < _FEWEST_ROWS:
            raise UsageError(f"{self.train} needs at least {_FEWEST_ROWS} rows.")
        has_classes = problem.kind in ("classification", "tagging")
        if has_classes and not 2 <= len(problem.classes) <= MOST_CLASSES:
            raise UsageError(
                f"{self.train} has {len(problem.classes):,} different label(s), and classes must "
                f"number from 2 to {MOST_CLASSES:,}."
            )


def _read(path: str, names: ColumnNames, labelled: bool, kind: str, prefix: str) -> UserFile:
    try:
        return UserFile.read(user_path(path), names, labelled, kind)
    except ColumnError as error:
        advice = f"--set {prefix}text_column=, {prefix}pair_column= and {prefix}label_column="
        unlabelled = " To label a file that has no labels, use `transferbench predict`."
        raise ColumnError(
            f"{error} Name columns, or give their positions from 1, with {advice}."
            + unlabelled * ("'label'" in str(error))
        ) from None


def _has_types(file: UserFile) -> bool:
    return any(len(tag) > 2 for row in file.rows for tag in row.tags("label"))


def examples(file: UserFile, problem: Problem, paired: bool) -> Split:
    def text(row: Row) -> Text:
        if problem.scores_every_token:
            return text_of(row, problem.kind, "pair" in row.cells)
        if paired != ("pair" in row.cells):
            raise row.error(
                f"this has {'no' if paired else 'a'} second text, unlike the first file"
            )
        return text_of(row, problem.kind, paired)

    return Split.of((text(row), row.cells.get("label")) for row in file.rows)


def _with_held_out(given: dict[str, Split]) -> dict[str, Split]:
    train, held_out = given["train"].examples, dict[str, Split]()
    share = min(_MOST_HELD_OUT, max(2, len(train) // 10))
    for name in ("validation", "source"):
        if name in given:
            held_out[name] = given[name]
        else:
            train, rows = hold_out(train, share)
            held_out[name] = Split.of(rows)
    return {"train": Split.of(train), **held_out}


def _shift_names(paths: list[str]) -> list[str]:
    """After the files or, if those are named alike, their folders. Failing both, numbers."""
    files = [Path(Path(path).name.removesuffix(".gz")).stem for path in paths]
    for names in (files, [Path(path).parent.name for path in paths]):
        slugs = [re.sub(r"[\W_]+", "-", name).strip("-").lower() for name in names]
        if all(slugs) and len(set(slugs)) == len(paths):
            return slugs
    return [str(number) for number in range(1, len(paths) + 1)]

"""One of the user's files in memory: the rows that can be used, and a count of the others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nlp_ttt.problems import Problem
from nlp_ttt.reading.cells import is_empty
from nlp_ttt.reading.objects import check_size
from nlp_ttt.reading.rows import Header, Row
from nlp_ttt.reading.texts import ColumnNames, has_text, in_paragraphs, read_rows
from nlp_ttt.tasks.labels import Label, label_key, tidy
from transferbench import UsageError


@dataclass(frozen=True)
class FileAccount:
    """What became of a file's columns and rows. `skipped` counts rows by the reason."""

    path: str
    header: Header
    kept: int
    skipped: Mapping[str, int]
    renamed: Mapping[str, Any]


@dataclass
class UserFile:
    """`renamed` holds the labels that the task knows by another name than the file does."""

    path: Path
    rows: list[Row]
    skipped: Counter[str] = field(default_factory=Counter)
    renamed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, names: ColumnNames, labelled: bool, kind: str) -> "UserFile":
        check_size(path)
        rows = read_rows(path, names, labelled, kind)
        file = cls(path, list(in_paragraphs(rows) if kind == "language" else rows))
        file.skip("no text", lambda row: not has_text(row))
        if labelled:
            file.skip("no label", lambda row: is_empty(row.cells["label"]))
        return file

    @property
    def header(self) -> Header:
        return self.rows[0].header

    @property
    def labels(self) -> list[Any]:
        return [row.cells["label"] for row in self.rows]

    def skip(self, reason: str, unusable: Callable[[Row], bool]) -> None:
        kept = [row for row in self.rows if not unusable(row)]
        self.skipped += {reason: len(self.rows) - len(kept)}
        if not kept:
            reasons = ", ".join(f"{count:,} with {why}" for why, count in self.skipped.items())
            raise UsageError(f"{self.path} has no rows{f' to use: {reasons}' * bool(reasons)}.")
        self.rows = kept

    def relabel(self, label: Callable[[Row], Any]) -> None:
        for row in self.rows:
            row.cells["label"] = label(row)

    def account(self) -> FileAccount:
        return FileAccount(str(self.path), self.header, len(self.rows), self.skipped, self.renamed)

    def rename(self, cell: Any, label_map: Mapping[Label, str]) -> Any:
        """`cell` under its name in `label_map`, if it has one there."""
        for name in (getattr(cell, "name", cell), cell) if label_map else ():
            if (key := label_key(name)) in label_map:
                self.renamed[str(tidy(name))] = label_map[key]
                return label_map[key]
        return cell


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What is known of the labels beside the files.

    `head` is the problem of the model's head, which is kept if it fits or if nothing `trains`.
    `label_map` is for the shifted files, by `label_key`. A blank name drops a class or a type.
    """

    kind: str
    is_guessed: bool
    head: Problem | None
    trains: bool
    classes: Sequence[str] | None
    label_map: Mapping[Label, str]
    decimal_mark: str | None

"""Turns a row's cells into labels: classes, tags for words, and spans."""

import re
from collections.abc import Iterable
from typing import Any

from nlp_ttt.reading.rows import Row, as_number, quoted

MOST_CLASSES = 1000
SPAN_TAG = re.compile(r"(?P<role>[BIOESLU])([-_](?P<kind>.+))?", re.IGNORECASE)

Label = int | float | str


class Classes:
    """A fixed set of labels. "Good" and "good" are one label, and so are 1 and 1.0."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._by_key: dict[Label, Label] = {}
        for label in map(_tidy, names):
            self._by_key.setdefault(_key(label), label)
        self.names = tuple(self._by_key[key] for key in sorted(self._by_key, key=_order))

    def label(self, row: Row, cell: str) -> Label:
        if (key := _key(_tidy(cell))) in self._by_key:
            return self._by_key[key]
        if key == -1:
            raise row.error(
                "the label is -1, which marks a hidden label. If it is a class, list the classes "
                "in --set classes=..."
            )
        raise row.error(f"the label {quoted(cell)} is not one of {quoted(list(self.names))}")


def _tidy(cell: Any) -> Label:
    number = as_number(cell)
    if number is None:
        return str(cell).strip()
    return int(number) if number.is_integer() else number


def _key(label: Label) -> Label:
    return label.casefold() if isinstance(label, str) else label


def _order(key: Label) -> tuple[bool, Label]:
    return isinstance(key, str), key


def tagged_words(row: Row, text: str = "tokens", label: str = "tags") -> tuple[Any, list[str]]:
    words, tags = row.words(text), row.words(label)
    if len(words) != len(tags):
        raise row.error(f"{len(words)} words have {len(tags)} tags")
    return tuple(words), tags


def untyped_spans(row: Row, tags: list[str]) -> list[str]:
    """B, I and O from IOB1, IOB2 or BIOES. Entities that touch stay apart."""
    untyped, open_kind = [], None
    for tag in tags:
        if not (match := SPAN_TAG.fullmatch(tag)):
            raise row.error(f"{quoted(tag)} is not a span tag such as B-PER, I-PER or O")
        role, kind = match["role"].upper(), (match["kind"] or "").casefold()
        untyped.append("O" if role == "O" else "I" if role in "IEL" and kind == open_kind else "B")
        open_kind = kind if role in "BI" else None
    return untyped

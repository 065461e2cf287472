"""Turns a row's cells into labels: classes, tags for words, spans, and answers."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nlp_ttt.reading.cells import NamedNumber, as_answers
from nlp_ttt.reading.conll import SPAN_TAG
from nlp_ttt.reading.rows import Row
from transferbench.storage.tables import as_number, quoted

MOST_CLASSES = 1000
_SHORTEST_ABBREVIATION = 3

Label = int | float | str


class Classes:
    """A fixed set of labels. "Good" and "good." are one label, and so are 1 and 1.0."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._by_key: dict[Label, Label] = {}
        for label in map(tidy, names):
            self._by_key.setdefault(label_key(label), label)
        self.names = tuple(self._by_key[key] for key in sorted(self._by_key, key=_order))

    @classmethod
    def numbered(cls, names: Sequence[str]) -> "Classes":
        """If none of `names` is a number, a file may give each by its place among them, from 0."""
        classes = cls(names)
        if all(isinstance(name, str) for name in classes.names):
            classes._by_key |= {n: classes._by_key[label_key(name)] for n, name in enumerate(names)}
        return classes

    @classmethod
    def of_head(cls, names: Sequence[str]) -> "Classes":
        """A model's, in its order and spelling. A file may also write "pos" for "POSITIVE"."""
        classes, spelt = cls.numbered(names), {label_key(name): name for name in names}
        classes.names = tuple(names)
        known = {key: spelt[label_key(name)] for key, name in classes._by_key.items()}
        short: dict[Label, Label] = {
            str(key)[:_SHORTEST_ABBREVIATION]: name for key, name in spelt.items()
        }
        classes._by_key = (short if len(short) == len(names) else {}) | known
        return classes

    def find(self, cell: Any) -> Label | None:
        named = self._by_key.get(label_key(cell.name)) if isinstance(cell, NamedNumber) else None
        return self._by_key.get(label_key(cell)) if named is None else named

    def label(self, row: Row, cell: Any, advice: str = "") -> Label:
        if (label := self.find(cell)) is None:
            known = quoted(list(self.names))
            raise row.error(f"the label {quoted(cell)} is not one of {known}{advice}")
        return label


def tidy(cell: Any) -> Label:
    """An accent may be one character with its letter, or a second one. Here it is the first."""
    number = as_number(cell)
    if number is None:
        return unicodedata.normalize("NFC", str(cell).strip())
    return int(number) if number.is_integer() else number


def label_key(cell: Any) -> Label:
    """Equal for all spellings of a label."""
    if not isinstance(label := tidy(cell), str):
        return label
    key = unicodedata.normalize("NFKC", label).casefold()
    return key.removesuffix(".") if len(key) > 2 and key[:-1].isalpha() else key


def _order(key: Label) -> tuple[bool, Label]:
    return isinstance(key, str), key


def tagged_words(row: Row, text: str = "tokens", label: str = "tags") -> tuple[Any, list[str]]:
    words, tags = row.words(text), row.tags(label)
    if len(words) != len(tags):
        raise row.error(f"{len(words)} words have {len(tags)} tags")
    return tuple(words), tags


def untyped_spans(row: Row, tags: list[str]) -> list[str]:
    """B, I and O from IOB1, IOB2 or BIOES. Entities that touch stay apart."""
    return [tag[0] for tag in typed_spans(row, tags)]


def typed_spans(
    row: Row, tags: list[str], rename: Callable[[str], str | None] = lambda name: name
) -> list[str]:
    """IOB2 from IOB1, IOB2 or BIOES. A type that `rename` gives no name is no entity."""
    typed, open_type = [], None
    for tag in tags:
        if tag == "O":
            typed.append(tag)
            open_type = None
            continue
        if not (match := SPAN_TAG.fullmatch(tag)):
            raise row.error(f"{quoted(tag)} is not a span tag such as B-PER, I-PER or O")
        role, name = match["role"].upper(), match["kind"] or ""
        renamed = None if role == "O" else rename(name)
        goes_on = role in "IEL" and name.casefold() == open_type
        typed.append("O" if renamed is None else f"{'I' if goes_on else 'B'}-{renamed}")
        open_type = name.casefold() if role in "BI" else None
    return typed


def located_answers(row: Row, passage: str) -> list[tuple[str, int]]:
    """Each answer with the character at which it starts, or -1 if the file is wrong or silent."""
    answers = []
    for text, given in as_answers(row.cells["label"]):
        number = as_number(row.cells.get("answer_start") if given is None else given)
        start = int(number) if number is not None and 0 <= number < len(passage) else -1
        answers.append((text, start if start >= 0 and passage.startswith(text, start) else -1))
    return answers

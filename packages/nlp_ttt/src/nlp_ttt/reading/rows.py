"""A row of a user's file, and the matching of its columns to those that a task wants."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from nlp_ttt.reading.cells import NamedNumber, as_list, is_empty
from transferbench import UsageError
from transferbench.storage.tables import as_number, plain, quoted

T = TypeVar("T")

Record = Mapping[str, Any]
Records = Iterable[tuple[str, Record]]
"""Each record of a file, after the words that say where it is, which end in a number."""

_SAMPLED = 1000


class ColumnError(UsageError):
    """A file lacks a column that is wanted, or has two that could be it."""


class Column(NamedTuple):
    """The names that a column may go by. The first wins; two of the others are ambiguous.

    If a file has none of them, the first of `rarer_names` that it has is taken.
    """

    names: tuple[str, ...]
    required: bool = True
    rarer_names: tuple[str, ...] = ()


Columns = Mapping[str, Column]


def column(*names: str) -> Column:
    return Column(names)


class Header(NamedTuple):
    """The file's name for each wanted column that it has, and the names of its other columns."""

    used: Mapping[str, str] = {}
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    cells: dict[str, Any]
    header: Header = Header()  # noqa: RUF009

    @property
    def position(self) -> int:
        """The number of its line, or of its row in a file that has no lines."""
        return int(self.place.rpartition(" ")[2])

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}.")

    def text(self, name: str) -> str:
        return self._text(name, self.cells.get(name))

    def words(self, name: str) -> list[str]:
        """A list's entries, or a text's words. A blank entry stays, so that tags stay aligned."""
        cell = self.cells.get(name)
        # In a sentence, "[ 1 ]" is three words and no list.
        if entries := as_list(cell, of_numbers=False):
            with suppress(TypeError):  # Nearly always, every entry is a string.
                return list(map(str.strip, entries))
            return ["" if is_empty(word) else self._text(name, word) for word in entries]
        return self.text(name).split()

    def tags(self, name: str) -> list[str]:
        """As `words`, but none may be blank, and a number goes by its name if the file has one."""
        if entries := as_list(self.cells.get(name)):
            names = (tag.name if isinstance(tag, NamedNumber) else tag for tag in entries)
            return [self._text(f"each entry of {name}", tag) for tag in names]
        return self.text(name).split()

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = as_number(cell := self.cells.get(name))
        if value is None or not low <= value <= high:
            bounds = f" from {low} to {high}" if math.isfinite(high) else ""
            raise self.error(f"{name} must be a number{bounds}, not {quoted(cell)}")
        return value

    def _text(self, name: str, cell: Any) -> str:
        if isinstance(cell, str) and (text := cell.strip()):
            return text
        if not isinstance(cell, int | float) or is_empty(cell):
            raise self.error(f"{name} must be text, not {quoted(cell)}")
        return str(cell)


def sampled(items: Iterable[T]) -> tuple[list[T], Iterator[T]]:
    """The first of `items`, from which to tell a file's shape, and all of them again."""
    rest = iter(items)
    sample = list(islice(rest, _SAMPLED))
    return sample, chain(sample, rest)


def as_rows(records: Records, columns: Columns) -> Iterator[Row]:
    """Empty records are left out. A record that lacks one of the file's columns has None there."""
    sample, filled = sampled(pair for pair in records if not all(map(is_empty, pair[1].values())))
    if not sample:
        return
    header = _header(sample, columns)
    spellings: dict[tuple[str, ...], dict[str, str]] = {}
    for place, record in filled:
        if (names := tuple(record)) not in spellings:
            spelt = {plain(name): name for name in names}
            spellings[names] = {key: spelt.get(plain(n), n) for key, n in header.used.items()}
        yield Row(place, {key: record.get(name) for key, name in spellings[names].items()}, header)


def _header(sample: list[tuple[str, Record]], columns: Columns) -> Header:
    place, first = sample[0]
    present = {plain(name): name for _, record in reversed(sample) for name in record}

    def content(name: str) -> Any:
        """Equal for two names of one column, such as `tags` and `4` in a CoNLL file."""
        return id(first[name]) if isinstance(first.get(name), list) else name

    def found(names: Iterable[str]) -> list[str]:
        there = [present[plain(name)] for name in names if plain(name) in present]
        return [n for i, n in enumerate(there) if content(n) not in map(content, there[:i])]

    used = {}
    for key, spec in columns.items():
        names = found(spec.names) or found(spec.rarer_names)[:1]
        if len(names) > 1 and plain(names[0]) != plain(spec.names[0]):
            raise ColumnError(f"{place}: either {names[0]!r} or {names[1]!r} could be the {key}.")
        if names:
            used[key] = names[0]
        elif spec.required:
            among = quoted(found(present))
            raise ColumnError(f"{place}: no column {spec.names[0]!r} among {among}.")
    filled = {name for _, record in sample for name in record if not is_empty(record[name])}
    others = found([*used.values(), *(name for name in present.values() if name in filled)])
    return Header(used, tuple(name for name in others if name not in used.values()))

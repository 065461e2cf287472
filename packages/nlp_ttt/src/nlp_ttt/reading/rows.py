"""A row of a user's file, and the matching of its columns to those that a task wants."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from transferbench import UsageError

Records = Iterable[tuple[str, Mapping[str, Any]]]
"""Each record of a file, after the words that say where it is."""


class Column(NamedTuple):
    """The names that a column may go by. The first wins; two of the others are ambiguous."""

    names: tuple[str, ...]
    required: bool = True


Columns = Mapping[str, Column]


def column(*names: str) -> Column:
    return Column(names)


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Any]

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}.")

    def text(self, name: str) -> str:
        return self._text(name, self.cells.get(name))

    def words(self, name: str) -> list[str]:
        """A list's entries, or a text's words."""
        cell = self.cells.get(name)
        if isinstance(cell, list) and cell:
            return [self._text(f"each entry of {name}", entry) for entry in cell]
        return self.text(name).split()

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = as_number(cell := self.cells.get(name))
        if value is None or not low <= value <= high:
            bounds = f" from {low} to {high}" if math.isfinite(high) else ""
            raise self.error(f"{name} must be a number{bounds}, not {quoted(cell)}")
        return value

    def _text(self, name: str, cell: Any) -> str:
        # A float that differs from itself is NaN, which is how pandas saves an empty cell.
        if not isinstance(cell, str | int | float) or cell != cell or not str(cell).strip():
            raise self.error(f"{name} must be text, not {quoted(cell)}")
        return str(cell).strip()


def as_number(cell: Any) -> float | None:
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def as_rows(records: Records, columns: Columns) -> list[Row]:
    """Empty records are left out."""
    rows = []
    matches: dict[tuple[str, ...], dict[str, str]] = {}
    for place, record in records:
        if any(cell not in (None, "") for cell in record.values()):
            if (header := tuple(record)) not in matches:
                matches[header] = _settle(header, columns, place)
            rows.append(Row(place, {key: record[name] for key, name in matches[header].items()}))
    return rows


def candidates(header: Iterable[str], columns: Columns) -> dict[str, list[str]]:
    """For each of `columns` that is in `header`, its names there."""
    present = {plain(name): name for name in header}
    found = {
        key: [present[plain(name)] for name in spec.names if plain(name) in present]
        for key, spec in columns.items()
    }
    return {key: names for key, names in found.items() if names}


def lacking(found: Iterable[str], columns: Columns) -> list[str]:
    return [spec.names[0] for key, spec in columns.items() if spec.required and key not in found]


def _settle(header: tuple[str, ...], columns: Columns, place: str) -> dict[str, str]:
    found = candidates(header, columns)
    if missing := lacking(found, columns):
        raise UsageError(f"{place}: no column {missing[0]!r} among {quoted([*header])}.")
    for key, names in found.items():
        if len(names) > 1 and plain(names[0]) != plain(columns[key].names[0]):
            raise UsageError(f"{place}: either {names[0]!r} or {names[1]!r} could be the {key}.")
    return {key: names[0] for key, names in found.items()}


def plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def quoted(cell: Any) -> str:
    text = repr(cell)
    return text if len(text) <= 200 else f"{text[:200]}…"

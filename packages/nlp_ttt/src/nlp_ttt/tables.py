"""Reads rows from JSON Lines, CSV, TSV and Parquet files, and remembers where each came from."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from transferbench import UsageError

EXTENSIONS = (".jsonl", ".jsonl.gz", ".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet")
MOST_BYTES = 2**30
_SEPARATORS = ",\t;|"
_MOST_LINES_ABOVE_HEADER = 20

Columns = Mapping[str, tuple[str, ...]]
"""The columns that are wanted, each with the other names that it may go by."""


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Any]

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}.")

    def text(self, column: str) -> str:
        cell = self.cells[column]
        if not isinstance(cell, str | int | float) or not str(cell).strip():
            raise self.error(f"{column} must be text, not {_quoted(cell)}")
        return str(cell).strip()

    def number(self, column: str, low: float, high: float) -> float:
        cell = self.cells[column]
        try:
            if low <= (value := float(str(cell).replace(",", "."))) <= high:
                return value
        except ValueError:
            pass
        raise self.error(f"{column} must be a number from {low} to {high}, not {_quoted(cell)}")


def read_table(path: Path, columns: Columns) -> list[Row]:
    name = path.name.lower().removesuffix(".gz")
    try:
        if name.endswith(".parquet"):
            records = enumerate(parquet.read_table(path).to_pylist(), start=1)
            return as_rows(((f"{path}, row {n}", record) for n, record in records), columns)
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise UsageError(f"{path} is over the limit of {MOST_BYTES:,} bytes.")
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except (OSError, EOFError, zlib.error, pyarrow.ArrowException) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if name.endswith(".jsonl"):
        return as_rows(_json_records(text, path), columns)
    return as_rows(_delimited_records(text, path, columns), columns)


def as_rows(records: Iterable[tuple[str, Mapping[str, Any]]], columns: Columns) -> list[Row]:
    """Rows of `columns` from records and their places. Empty records are left out."""
    rows = []
    for place, record in records:
        if any(cell not in (None, "") for cell in record.values()):
            names = _match(record, columns)
            if missing := [column for column in columns if column not in names]:
                raise UsageError(f"{place}: no column {missing[0]!r} among {_quoted([*record])}.")
            rows.append(Row(place, {column: record[name] for column, name in names.items()}))
    return rows


def _match(header: Iterable[str], columns: Columns) -> dict[str, str]:
    """The name in `header` of each of `columns` that is there."""
    present = {_plain(name): name for name in header}
    return {
        column: present[_plain(name)]
        for column, aliases in columns.items()
        for name in (*aliases, column)
        if _plain(name) in present
    }


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _json_records(text: str, path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        place = f"{path}, line {number}"
        try:
            record = json.loads(line.strip() or "{}")
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UsageError(f"{place}: this is not a JSON object.")
        yield place, record


def _delimited_records(
    text: str, path: Path, columns: Columns
) -> list[tuple[str, Mapping[str, Any]]]:
    lines = io.StringIO(text, newline="").readlines()
    start, separator = _find_header(lines, path, columns)
    # In TSV such as STS-B's, a quotation mark is an ordinary character. Read as quoting, it would
    # swallow rows.
    literal = []
    if separator == "\t":
        with suppress(UsageError):
            literal = list(_split(lines, start, path, delimiter="\t", quoting=csv.QUOTE_NONE))
    try:
        quoted = list(_split(lines, start, path, delimiter=separator, strict=True))
    except UsageError:
        if not literal:
            raise
        return literal
    return max(quoted, literal, key=len)


def _find_header(lines: list[str], path: Path, columns: Columns) -> tuple[int, str]:
    """The first line, and a separator, that name all of `columns`."""
    most: dict[str, str] = {}
    for index, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER + 1)):
        for separator in _SEPARATORS:
            names = _match(line.split(separator), columns)
            if len(names) == len(columns):
                return index, separator
            most = max(most, names, key=len)
    missing = ", ".join(repr(column) for column in columns if column not in most)
    raise UsageError(f"{path} needs a header that names the column(s) {missing}.")


def _split(
    lines: list[str], start: int, path: Path, **dialect: Any
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    reader = csv.reader(lines[start:], **dialect)
    number = start + 1
    try:
        header = next(reader)
        named = [_plain(name) for name in header if _plain(name)]
        if len(set(named)) < len(named):
            raise csv.Error("two columns have the same name")
        while header and not header[-1].strip():
            header.pop()
        number = start + reader.line_num + 1
        for cells in reader:
            if any(map(str.strip, cells)):
                if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                    raise csv.Error(f"{len(cells)} cells under a header of {len(header)}")
                yield f"{path}, line {number}", dict(zip(header, cells, strict=False))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {number}: {error}.") from None


def _quoted(cell: Any) -> str:
    text = repr(cell)
    return text if len(text) <= 200 else f"{text[:200]}…"

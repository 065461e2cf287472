"""Files of records with named fields: JSON Lines, JSON, SQuAD's nested JSON, and Parquet."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from nlp_ttt.reading.cells import NamedNumber
from nlp_ttt.reading.rows import Records
from transferbench import UsageError
from transferbench.storage.tables import open_bytes, text_lines

MOST_BYTES = 2**30
_BLOCK_BYTES = 2**20
_PARQUET_ROWS_AT_ONCE = 1024


def check_size(path: Path) -> None:
    """For a file that is about to be held in memory."""
    with open_bytes(path) as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        if next(islice(blocks, MOST_BYTES // _BLOCK_BYTES, None), None):
            raise UsageError(f"{path} is over the limit of {MOST_BYTES:,} bytes.")


def json_records(path: Path, first_lines: list[str]) -> Records:
    top = list(filter(str.strip, first_lines))
    if len(top) > 1 and top[0].rstrip().endswith("}") and not top[0].lstrip().startswith("["):
        lines = ((n, line) for n, line in enumerate(text_lines(path), start=1) if line.strip())
        return _objects((f"{path}, line {n}", _parsed(line, path, n)) for n, line in lines)
    check_size(path)
    whole = _parsed("".join(text_lines(path)).rstrip() or "[]", path, 1)
    try:
        return _numbered(list(_unpacked(whole)), path)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} has paragraphs, but not in SQuAD's form ({error!r}).") from None


def _parsed(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "it is nested too deeply, or a number is too long")
        raise UsageError(f"{path}, line {line}: this is not JSON ({reason}).") from None


def _unpacked(whole: Any) -> Iterator[Any]:
    """The records of a file that is one JSON value."""
    for record in _entries(whole) if isinstance(whole, dict) else _as_entries(whole):
        if isinstance(record, dict) and "paragraphs" in record:
            for paragraph in record["paragraphs"]:
                yield from (
                    {**entry, "context": paragraph["context"]} for entry in paragraph["qas"]
                )
        else:
            yield record


def _as_entries(whole: Any) -> list[Any]:
    return whole if isinstance(whole, list) else [whole]


def _entries(whole: dict[str, Any]) -> list[Any]:
    """An object holds its records in its one list of objects, or by id, or column by column."""
    values = list(whole.values())
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1 and "context" not in whole:
        return lists[0]
    if not values or not all(isinstance(value, dict) for value in values):
        return [whole]
    if all(map(str.isdecimal, values[0])):  # As pandas saves a table unless it is told otherwise.
        return [{name: cells.get(row) for name, cells in whole.items()} for row in values[0]]
    return values


def parquet_records(path: Path) -> Records:
    return _numbered(_parquet_rows(path), path)


def _parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with open_bytes(path) as file:
            table = parquet.ParquetFile(file)
            labels = _label_names(table.schema_arrow.metadata or {})
            for batch in table.iter_batches(_PARQUET_ROWS_AT_ONCE):
                for record in batch.to_pylist():
                    yield {name: _named(cell, labels.get(name)) for name, cell in record.items()}
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _label_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, NamedNumber]]:
    """The `datasets` library stores labels as numbers, and their names in the file's metadata."""
    labels: dict[str, dict[int, NamedNumber]] = {}
    try:
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature
            for number, name in enumerate(feature.get("feature", feature).get("names", ())):
                label = labels.setdefault(column, {})[number] = NamedNumber(number)
                label.name = str(name)
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
    return labels


def _named(cell: Any, labels: dict[int, NamedNumber] | None) -> Any:
    if labels and isinstance(cell, list):
        return [_named(entry, labels) for entry in cell]
    return labels.get(cell, cell) if labels and isinstance(cell, int) else cell


def _numbered(records: Iterable[Any], path: Path) -> Records:
    return _objects((f"{path}, row {n}", record) for n, record in enumerate(records, start=1))


def _objects(records: Records) -> Records:
    for place, record in records:
        if not isinstance(record, dict):
            raise UsageError(f"{place}: this is not a JSON object.")
        yield place, record

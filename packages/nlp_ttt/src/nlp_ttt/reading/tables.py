"""Opens a file of any supported format. Its extension decides, or failing that, its content."""

import gzip
import io
import json
import zlib
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from nlp_ttt.reading.delimited import NoHeaderError, delimited_records
from nlp_ttt.reading.rows import Columns, Records, Row, as_rows
from nlp_ttt.reading.tagged import conll_records, conllu_records, tree_records
from transferbench import UsageError

MOST_BYTES = 2**30
_TAGGED = {
    ".conll": conll_records,
    ".conllu": conllu_records,
    ".mrg": tree_records,
    ".psd": tree_records,
}
_DELIMITED, _JSON = (".csv", ".tsv"), (".jsonl", ".json")
EXTENSIONS = (
    *(kind + packing for kind in (*_JSON, *_DELIMITED, *_TAGGED) for packing in ("", ".gz")),
    ".parquet",
)


def read_table(path: Path, columns: Columns) -> list[Row]:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if kind == ".parquet":
            return as_rows(_numbered(parquet.read_table(path).to_pylist(), path), columns)
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise UsageError(f"{path} is over the limit of {MOST_BYTES:,} bytes.")
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except (OSError, EOFError, zlib.error, pyarrow.ArrowException) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    return as_rows(_records(text, kind, path, columns), columns)


def _records(text: str, kind: str, path: Path, columns: Columns) -> Records:
    lines = io.StringIO(text, newline="").readlines()
    if kind in _TAGGED:
        return _TAGGED[kind](lines, path)
    if kind == ".json" and isinstance(whole := _parsed(text), list):
        return _numbered(whole, path)
    if kind in _JSON or (kind not in _DELIMITED and text.lstrip().startswith('{"')):
        return _objects((f"{path}, line {n}", _parsed(line)) for n, line in enumerate(lines, 1))
    try:
        return delimited_records(lines, path, columns)
    except NoHeaderError as no_header:
        if kind in _DELIMITED:
            raise
        try:
            return list(conll_records(lines, path))
        except UsageError as error:
            raise UsageError(f"as CoNLL, {error} As a table, {no_header}") from None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        return None


def _numbered(records: list[Any], path: Path) -> Records:
    return _objects((f"{path}, row {n}", record) for n, record in enumerate(records, start=1))


def _objects(records: Records) -> Records:
    for place, record in records:
        if not isinstance(record, dict):
            raise UsageError(f"{place}: this is not a JSON object.")
        yield place, record

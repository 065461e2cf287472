"""CSV and TSV, with any common separator and with or without lines above the header."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from nlp_ttt.reading.rows import Columns, Records, candidates, lacking, plain, quoted
from transferbench import UsageError

_SEPARATORS = ",\t;|"
_MOST_LINES_ABOVE_HEADER = 20
_MOST_CELL_CHARACTERS = 2**24
# The STS Benchmark's own files have no header, and some lines end with two fields of credits.
_STSB_HEADER = ("genre", "source", "year", "sid", "score", "sentence1", "sentence2")


class NoHeaderError(UsageError):
    """No line near the top names the columns that are wanted."""


def delimited_records(lines: list[str], path: Path, columns: Columns) -> Records:
    first = next(filter(str.strip, lines), "")
    if first.startswith("main-") and first.count("\t") >= len(_STSB_HEADER) - 1:
        return _stsb_records(lines, path)
    start, separator = _find_header(lines, path, columns)
    csv.field_size_limit(max(_MOST_CELL_CHARACTERS, csv.field_size_limit()))
    # In TSV such as GLUE's, a quotation mark is an ordinary character. Read as quoting, it would
    # swallow rows.
    literal = []
    if separator == "\t":
        with suppress(UsageError):
            literal = list(_split(lines, start, path, delimiter="\t", quoting=csv.QUOTE_NONE))
    try:
        unquoted = list(_split(lines, start, path, delimiter=separator, strict=True))
    except UsageError:
        if not literal:
            raise
        return literal
    return max(unquoted, literal, key=len)


def _stsb_records(lines: list[str], path: Path) -> Records:
    for number, line in enumerate(lines, start=1):
        cells, place = line.rstrip("\r\n").split("\t"), f"{path}, line {number}"
        if line.strip() and len(cells) < len(_STSB_HEADER):
            raise UsageError(f"{place}: {len(cells)} cells where STS-B has {len(_STSB_HEADER)}.")
        yield place, dict(zip(_STSB_HEADER, map(str.strip, cells), strict=False))


def _find_header(lines: list[str], path: Path, columns: Columns) -> tuple[int, str]:
    """The first line, and a separator, that name all the required columns."""
    best: tuple[int, int, str] = (0, 0, _SEPARATORS[0])
    for index, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER + 1)):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            found = candidates(line.split(separator), columns)
            if not lacking(found, columns):
                return index, separator
            if len(found) > best[0]:
                best = len(found), index, separator
    _, index, separator = best
    header = lines[index].rstrip("\r\n") if lines else ""
    missing = ", ".join(map(repr, lacking(candidates(header.split(separator), columns), columns)))
    raise NoHeaderError(
        f"{path} needs a header that names the column(s) {missing}. "
        f"Line {index + 1} reads {quoted(header)}."
    )


def _split(
    lines: list[str], start: int, path: Path, **dialect: Any
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    reader = csv.reader(lines[start:], **dialect)
    number = start + 1
    try:
        header = next(reader)
        named = [plain(name) for name in header if plain(name)]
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

"""The one reader of users' tables: CSV, TSV and spreadsheets, as people save them.

Text is read as a stream, so memory does not grow with the file.
"""

import csv
import gzip
import io
import math
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import chardet
from python_calamine import CalamineError, CalamineWorkbook

from transferbench.errors import UsageError

# Unicode, and what Windows saves in Western, Cyrillic and East Asian settings. Offered every code
# page, the library can take a few accents for another alphabet.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932", "cp949")
_BLOCK_BYTES = 2**17
_GZIP, _WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = ",\t;|"
_MOST_LINES_ABOVE_HEADER = 20
_MOST_CELL_CHARACTERS = 2**24
_SAMPLED_ROWS = 50
_SMALL_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")
# Numbers that are written with each decimal mark, and whose thousands may be grouped.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{grouping}'\s]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, grouping in (".,", ",.")
}

Lines = Iterator[tuple[int, list[str]]]
"""The cells of each row, after the number of the line on which it starts."""
Records = Iterator[tuple[str, dict[str, str]]]
"""Each row by the names of its columns, after the words that say where it is."""


class NoHeaderError(UsageError):
    """No line near the top names the columns that are wanted."""


class _Layout(NamedTuple):
    """One way to split a file: a sheet of a workbook, or text with one separator.

    `read(start)` gives the rows from line `start`. `top` is its first lines, each split alone.
    """

    top: list[tuple[int, list[str]]]
    read: Callable[[int], Lines]


def read_table(path: Path, required: Sequence[Sequence[str]]) -> Records:
    """The rows under the first line that has one of the names of each `required` column.

    Names match whatever their case, spaces and punctuation, and a match takes the spelling in
    `required`. A column with no name goes by its position, from "1". Empty rows are left out.
    """
    spellings = {plain(name): name for names in required for name in names}

    def lacking(cells: list[str]) -> list[str]:
        present = set(map(plain, cells))
        return [names[0] for names in required if present.isdisjoint(map(plain, names))]

    lines = [(*line, layout) for layout in _layouts(path) for line in layout.top]
    if not lines:
        raise NoHeaderError(f"{path} has no rows.")
    start, header, layout = min(
        lines, key=lambda line: (len(lacking(line[1])), line[0], -len(line[1]))
    )
    if missing := lacking(header):
        raise NoHeaderError(
            f"{path} needs a header that names the column(s) {', '.join(map(repr, missing))}. "
            f"Line {start} reads {quoted(header)}."
        )
    rows = layout.read(start)
    _, header = next(rows)
    named = [plain(name) for name in header if plain(name)]
    if len(set(named)) < len(named):
        raise UsageError(f"{path}, line {start}: two columns have the same name.")
    return _records(rows, [spellings.get(plain(name), name.strip()) for name in header], path)


def read_headerless(path: Path) -> Records:
    """Every row, with the columns "1", "2" and so on."""

    def shape(layout: _Layout) -> tuple[int, int]:
        """The number of columns, if the rows agree on one, and the line where they start."""
        with suppress(UsageError):
            if layout.top:
                start = layout.top[0][0]
                widths = {len(cells) for _, cells in islice(layout.read(start), _SAMPLED_ROWS)}
                return widths.pop() if len(widths) == 1 else 0, start
        return 0, 1

    (width, start), layout = max(
        ((shape(layout), layout) for layout in _layouts(path)), key=lambda pair: pair[0][0]
    )
    if not width:
        raise NoHeaderError(f"{path} has no separator that gives its rows equally many cells.")
    return _records(layout.read(start), [""] * width, path)


def _records(rows: Lines, header: list[str], path: Path) -> Records:
    names = [name or str(position) for position, name in enumerate(header, start=1)]
    # Separators at the end of the header make columns that a row may leave out.
    least = max((n for n, name in enumerate(header, start=1) if name), default=len(header))
    for number, cells in rows:
        place = f"{path}, line {number}"
        if len(cells) < least or (len(cells) > len(header) and _filled(cells[least:])):
            raise UsageError(f"{place}: {len(cells)} cells under a header of {least}.")
        yield place, dict(zip(names, cells, strict=False))


def _layouts(path: Path) -> list[_Layout]:
    if is_workbook(path):
        return _sheets(path)
    csv.field_size_limit(max(_MOST_CELL_CHARACTERS, csv.field_size_limit()))
    top = list(enumerate(islice(text_lines(path), _MOST_LINES_ABOVE_HEADER + 1), start=1))
    return [
        _Layout(
            [(n, line.rstrip("\r\n").split(separator)) for n, line in top if line.strip()],
            partial(_delimited, path, separator),
        )
        for separator in _SEPARATORS
    ]


def _sheets(path: Path) -> list[_Layout]:
    def text(cell: Any) -> str:
        # A spreadsheet keeps every number as a float, and shows 1.0 as 1.
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    def layout(sheet: list[list[Any]]) -> _Layout:
        lines = ((n, list(map(text, cells))) for n, cells in enumerate(sheet, start=1))
        rows = [line for line in lines if _filled(line[1])]
        return _Layout(
            rows[: _MOST_LINES_ABOVE_HEADER + 1],
            lambda start: (row for row in rows if row[0] >= start),
        )

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = map(book.get_sheet_by_name, book.sheet_names)
        return [layout(sheet.to_python(skip_empty_area=False)) for sheet in sheets]
    except CalamineError as error:
        raise UsageError(
            f"cannot read {path} as a spreadsheet ({error}). If it is an archive, unpack it."
        ) from None


def _delimited(path: Path, separator: str, start: int) -> Lines:
    header = next(islice(text_lines(path), start - 1, None))
    spaced = 0 < header.count(f"{separator} ") == header.count(separator)
    # Under a header of one name, a comma that nobody has quoted is a part of the text.
    is_one_column = separator not in header
    split = partial(_split, path, start, delimiter="\0" if is_one_column else separator)
    as_csv = partial(split, strict=True, skipinitialspace=spaced)
    may_be_literal = separator == "\t" or is_one_column
    if not may_be_literal or not any('"' in line for line in text_lines(path)):
        return as_csv()
    # In TSV such as GLUE's, a quotation mark is an ordinary character. Read as quoting, it would
    # swallow rows.
    return max(as_csv, partial(split, quoting=csv.QUOTE_NONE), key=_whole_rows)()


def _whole_rows(read: Callable[[], Lines]) -> int:
    """How many rows a dialect gives, or none if one of them is broken."""
    try:
        rows = read()
        return sum(1 for _ in _records(rows, next(rows)[1], Path()))
    except UsageError:
        return 0


def _split(path: Path, start: int, **dialect: Any) -> Lines:
    reader = csv.reader(islice(text_lines(path), start - 1, None), **dialect)
    number = start
    try:
        for cells in reader:
            if _filled(cells):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise UsageError(f"{path}, line {number}: {error}.") from None


def _filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The file, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            packed = file.peek(len(_GZIP)).startswith(_GZIP)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if packed else file
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read {path}: {reason}.") from None


def is_workbook(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.read(4) in _WORKBOOKS


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a text file, with their line ends, and without a byte-order mark."""
    with open_bytes(path) as file:
        # ASCII says nothing of the encoding, so the sample is the first block with anything else.
        blocks = iter(lambda: b"".join(file.readlines(_BLOCK_BYTES)), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b"")
        found = chardet.detect(sample, max_bytes=sys.maxsize, include_encodings=_ENCODINGS)
        file.seek(0)
        try:
            with io.TextIOWrapper(file, found["encoding"] or "utf-8", newline="") as lines:
                yield from lines
        except UnicodeError:
            raise UsageError(f"{path} is not text in one encoding. Save it as UTF-8.") from None


def as_number(cell: Any, mark: str | None = None) -> float | None:
    """A finite number, or nothing. `mark` is the decimal mark, for "12,500" and "12.500".

    Without it the second is 12.5, and the first is no number.
    """
    if _SMALL_WHOLE_NUMBER.fullmatch(str(cell)):
        return float(cell)
    readings = _readings(cell)
    if len(set(readings.values())) < 2:
        return next(iter(readings.values()), None)
    return readings[mark or "."] if mark or "." in str(cell) else None


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The decimal mark of a column, if its cells show one."""
    marks, whole, padded = set(), False, False
    for cell in set(map(str, cells)):
        if len(readings := _readings(cell)) == 1:
            marks |= set(readings)
        elif readings:
            whole |= "," not in cell and "." not in cell
            padded |= "," in cell and cell.strip().endswith("0")
    # A program that writes 12.5 as 12,500 also writes 900 as 900,000.
    if not marks and whole and padded:
        return "."
    return marks.pop() if len(marks) == 1 else None


def _readings(cell: Any) -> dict[str, float]:
    """A cell's value under each decimal mark that fits it."""
    text, readings = str(cell).strip().replace("−", "-"), {}
    for mark, pattern in _NUMBERS.items():
        if pattern.fullmatch(text):
            with suppress(ValueError):
                value = float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(mark, "."))
                if math.isfinite(value):
                    readings[mark] = value
    return readings


def plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold()))


def quoted(cell: Any) -> str:
    text = repr(cell)
    return text if len(text) <= 200 else f"{text[:200]}…"

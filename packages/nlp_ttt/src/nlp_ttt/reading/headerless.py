"""Files that do not name their columns: bare tables, STS-B's own, fastText's, and plain lines."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from nlp_ttt.reading.rows import Record, Records, sampled
from transferbench import UsageError
from transferbench.storage.tables import as_number, plain, read_headerless, text_lines

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
LINE = "line"
"""The one column of a plain text file."""

# Some of the STS Benchmark's lines end with two more fields, of credits.
STSB_HEADER = ("genre", "source", "year", "sid", "score", "sentence1", "sentence2")
_LONGEST_LABEL = 60
_FEWEST_OF_A_COMMON_VALUE = 3


def line_records(path: Path) -> Records:
    for number, line in enumerate(text_lines(path), start=1):
        if line.strip():
            yield f"{path}, line {number}", {LINE: line.rstrip("\r\n")}


def fasttext_records(path: Path) -> Records:
    for place, record in line_records(path):
        labels, text = FASTTEXT_LABEL.findall(record[LINE]), FASTTEXT_LABEL.sub("", record[LINE])
        yield place, {"text": text, "label": labels[0] if len(labels) == 1 else labels}


def stsb_records(path: Path) -> Records:
    for place, record in line_records(path):
        if len(cells := record[LINE].split("\t")) < len(STSB_HEADER):
            raise UsageError(f"{place}: {len(cells)} cells where STS-B has {len(STSB_HEADER)}.")
        yield place, dict(zip(STSB_HEADER, map(str.strip, cells), strict=False))


def positional_records(path: Path, usual_names: Iterable[str]) -> Records:
    """Columns go by position. A first row that is plainly a header is left out."""
    sample, records = sampled(read_headerless(path))
    columns, first = _columns(sample), sample[0][1]
    filled = [cell for cell in first.values() if cell]
    if len(filled) > 1 and filled == list(map(str, range(len(filled)))):
        # pandas numbers columns that have no names from 0, and then those are their names.
        next(records)
        return ((place, {first[key]: cell for key, cell in row.items()}) for place, row in records)
    names = set(map(plain, usual_names))
    is_named = any(plain(top) in names and top not in below for top, *below in columns.values())
    if is_named or any(map(_is_headed, columns.values())):
        next(records)
    return records


def guess_positions(path: Path) -> tuple[str, str] | None:
    """Of the text and the label, in a bare table where just one column could be the label."""
    columns = _columns(sampled(read_headerless(path))[0])
    labels = [key for key, cells in columns.items() if _could_be_labels(cells)]
    if len(labels) != 1 or len(columns) == 1 or any(map(_is_headed, columns.values())):
        return None
    lengths = {key: sum(map(len, cells)) for key, cells in columns.items() if key not in labels}
    return max(lengths, key=lengths.__getitem__), labels[0]


def _columns(sample: Sequence[tuple[str, Record]]) -> dict[str, list[str]]:
    return {key: [record[key].strip() for _, record in sample] for key in sample[0][1]}


def _is_headed(cells: list[str]) -> bool:
    """Whether a word stands above numbers, or one of a kind above values that are all common."""
    top, *below = cells
    if not top or not below or _are_numbers([top]) or top in below:
        return False
    return _are_numbers(below) or min(Counter(below).values()) >= _FEWEST_OF_A_COMMON_VALUE


def _could_be_labels(cells: list[str]) -> bool:
    counts = Counter(cells)
    is_like_the_rest = counts[cells[0]] > 1 or _are_numbers(cells)
    are_short = all(0 < len(cell) <= _LONGEST_LABEL for cell in counts)
    return is_like_the_rest and are_short and 1 < len(counts) <= len(cells) / 2


def _are_numbers(cells: list[str]) -> bool:
    return all(as_number(cell, ".") is not None for cell in cells)

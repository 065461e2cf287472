"""Tables with one word to a row, joined into sentences by the column that numbers them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nlp_ttt.reading.cells import is_empty
from nlp_ttt.reading.rows import Record, Records, sampled
from transferbench.storage.tables import plain

_ID_COLUMN = re.compile(r"(sentence|sent|doc|document|tweet)(id|idx|index|no|nr|num|number)?|id")
_ID = re.compile(r"(\S+ )?\S*\d\S*")  # As "17", "s-17" or "Sentence: 17".
_MOST_SPACED_SHARE = 0.02


def in_sentences(records: Records, word_columns: Sequence[str]) -> Records:
    """`records` as they are, unless one of `word_columns` holds single words under shared ids."""
    sample, records = sampled(records)
    rows = [record for _, record in sample]
    wanted = set(map(plain, word_columns))
    header = list(rows[0]) if rows else []
    if not any(plain(name) in wanted and _holds_words(rows, name) for name in header):
        return records
    ids = [name for name in header if _ID_COLUMN.fullmatch(plain(name)) and _groups(rows, name)]
    return _joined(records, ids) if ids else records


def _holds_words(rows: list[Record], name: str) -> bool:
    cells = [row.get(name) for row in rows]
    spaced = sum(isinstance(cell, list) or " " in str(cell).strip() for cell in cells)
    return spaced <= _MOST_SPACED_SHARE * len(cells)


def _groups(rows: list[Record], name: str) -> bool:
    """Whether a column holds ids that most rows share with the row above, or leave blank."""
    cells = ["" if is_empty(row.get(name)) else str(row[name]).strip() for row in rows]
    shared = sum(below in (above, "") for above, below in pairwise(cells))
    return (
        bool(cells[0]) and all(map(_ID.fullmatch, filter(None, cells))) and 2 * shared >= len(rows)
    )


def _joined(records: Records, ids: list[str]) -> Iterator[tuple[str, Record]]:
    start, current, words = "", dict.fromkeys(ids), list[Record]()
    for place, record in records:
        given = {name: record[name] for name in ids if not is_empty(record.get(name))}
        if current != current | given:
            if words:
                yield start, _sentence(words, ids)
            start, current, words = place, current | given, []
        words.append(record)
    yield start, _sentence(words, ids)


def _sentence(words: list[Record], ids: list[str]) -> Record:
    return {name: [word.get(name) for word in words] for name in words[0] if name not in ids}

"""Opens a file of any supported format. Its content decides, and its extension breaks ties."""

import re
from collections.abc import Iterable
from pathlib import Path

from nlp_ttt.reading import headerless
from nlp_ttt.reading.conll import Layout, conll_records, conllu_layout
from nlp_ttt.reading.objects import check_size, json_records, parquet_records
from nlp_ttt.reading.rows import Columns, Records, Row, as_rows
from nlp_ttt.reading.trees import tree_records
from transferbench.storage import tables
from transferbench.storage.tables import NoHeaderError, is_workbook, open_bytes, text_lines

_DELIMITED, _JSON, _TREES = (".csv", ".tsv"), (".jsonl", ".json"), (".mrg", ".psd")
_TEXT_EXTENSIONS = (*_JSON, *_DELIMITED, ".conll", ".conllu", *_TREES)
EXTENSIONS = (
    *(extension + packing for extension in _TEXT_EXTENSIONS for packing in ("", ".gz")),
    *(".parquet", ".xlsx"),
)
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"(\\.|[^"\\\n])*+"\s*:')
_TREE_OPENING = re.compile(r"\s*\((\s*|ROOT\s*|TOP\s*|S\s+)\([A-Z][^\s()]*\s")
_TOP_LINES, _TOP_CHARACTERS = 2000, 2**20


def read_table(path: Path, columns: Columns) -> list[Row]:
    check_size(path)
    return list(as_rows(read_records(path, columns), columns))


def read_records(path: Path, columns: Columns, usual_names: Iterable[str] = ()) -> Records:
    """One at a time, where the format allows. `columns` tell a header from the lines around it.

    If they go by position, `usual_names` do.
    """
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    with open_bytes(path) as file:
        if file.read(4) == b"PAR1" or extension == ".parquet":
            return parquet_records(path)
    if is_workbook(path):
        return _table_records(path, columns, usual_names)
    top = _top(path)
    opening, first = "".join(top), next(filter(str.strip, top), "")
    if not first:
        return ()
    if extension in _JSON or _JSON_OPENING.match(opening):
        return json_records(path, top)
    if extension in _TREES or _TREE_OPENING.match(opening):
        return tree_records(path)
    if headerless.FASTTEXT_LABEL.search(first) and (
        first.startswith("__label__") or extension not in _DELIMITED
    ):
        return headerless.fasttext_records(path)
    if first.startswith("main-") and first.count("\t") >= len(headerless.STSB_HEADER) - 1:
        return headerless.stsb_records(path)
    if extension == ".conllu":
        return conll_records(path, conllu_layout())
    layout = Layout.of(top)
    if extension == ".conll" or _is_plainly_conll(layout):
        return conll_records(path, layout)
    wants_text_alone = [key for key, spec in columns.items() if spec.required] == ["text"]
    if wants_text_alone and extension not in _DELIMITED and not _is_header(first, columns):
        return headerless.line_records(path)
    try:
        return _table_records(path, columns, usual_names)
    except NoHeaderError:
        if extension != ".csv" and (
            layout.has_spans or (layout.is_regular and layout.has_sentences)
        ):
            return conll_records(path, layout)
        raise


def _top(path: Path) -> list[str]:
    """The first lines: enough to tell the format by, and at least two that are not blank."""
    top, size, filled = [], 0, 0
    for line in text_lines(path):
        top.append(line)
        size, filled = size + len(line), filled + bool(line.strip())
        if filled > 1 and (size > _TOP_CHARACTERS or len(top) >= _TOP_LINES):
            break
    return top


def _is_plainly_conll(layout: Layout) -> bool:
    """So plainly that a word such as "text" near the top must not be taken for a header."""
    return layout.is_regular and (
        layout.is_conllu or (layout.has_sentences and layout.has_word_lines)
    )


def _is_header(line: str, columns: Columns) -> bool:
    """Whether a file that is not called a table begins as one. Prose has spaces after commas."""
    spec = columns["text"]
    cells = set(map(tables.plain, re.split(r"\t|[,;|](?! )", line)))
    is_named = not spec.rarer_names  # The user has named the column.
    return is_named or not cells.isdisjoint(map(tables.plain, spec.names + spec.rarer_names))


def _table_records(path: Path, columns: Columns, usual_names: Iterable[str]) -> Records:
    required = [spec.names + spec.rarer_names for spec in columns.values() if spec.required]
    if all(names[0].isdecimal() for names in required):
        return headerless.positional_records(path, usual_names)
    records = tables.read_table(path, required)
    return records if is_workbook(path) else _unspilt(records, columns)


def _unspilt(records: Records, columns: Columns) -> Records:
    """Where a last column of text lost its quotes, its commas made columns with no name."""
    spec = columns.get("text")
    names = {*spec.names, *spec.rarer_names} if spec else set()
    for place, record in records:
        keys = list(record)
        while keys and keys[-1] == str(len(keys)):
            keys.pop()
        if keys and keys[-1] in names and len(keys) < len(record):
            pieces = list(record.values())[len(keys) - 1 :]
            record = {key: record[key] for key in keys}
            record[keys[-1]] = ",".join(filter(str.strip, pieces))
        yield place, record

"""CoNLL and its relatives: a word and its tags on each line, and a blank line between sentences.

Each record has `tokens` and `tags`, and offers every column by its position too, from "1".
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from nlp_ttt.reading.rows import Records
from transferbench import UsageError
from transferbench.storage.tables import plain, text_lines

SPAN_TAG = re.compile(r"(?P<role>[BIOESLU])([-_](?P<kind>.+))?", re.IGNORECASE)
WORD_COLUMNS = ("word", "words", "token", "tokens", "form")

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLL_2003 = ("tokens", "pos", "chunk", "ner")
# A shape holds if nearly all lines have it, so that a stray line is reported with its number.
_NEARLY_ALL = 0.9

_Line = tuple[int, str]


@dataclass(frozen=True)
class Layout:
    """How many fields a line has, and which of them are the word and its tag.

    `is_regular` says that nearly all lines have that many, and `has_spans` that the tags are such
    as B-PER. `names` are those of the columns, and `has_header` says that the first line has them.
    It `opens_as_table` if that line has another number of fields.
    """

    width: int
    words: int = 0
    tags: int = -1
    names: tuple[str, ...] = ()
    has_header: bool = False
    has_spans: bool = False
    has_sentences: bool = False
    is_regular: bool = False
    opens_as_table: bool = False

    @classmethod
    def of(cls, top: Sequence[str]) -> "Layout":
        """From a file's first lines."""
        lines = [line for line in top if not line.startswith(("#", "-DOCSTART-"))]
        blocks = [[line for _, line in block] for block in _blocks(lines)]
        if not blocks:
            return cls(width=2)
        if blocks[0][0].count("\t") == len(_CONLLU) - 1 and blocks[0][0][0].isdigit():
            return cls(len(_CONLLU), 1, 3, _CONLLU, has_sentences=len(blocks) > 1, is_regular=True)
        ((width, _),) = Counter(len(_fields(x)) for block in blocks for x in block).most_common(1)
        split = [[_fields(line, width) for line in block] for block in blocks]
        count = sum(map(len, split))
        first, *others = (fields for block in split for fields in block)
        is_header = len(first) == width > 1 and _is_header(first, others)
        names = tuple(split[0].pop(0)) if is_header else ()
        whole = (fields for block in split for fields in block if len(fields) == width)
        columns = list(zip(*whole, strict=True))
        if not columns:
            return cls(width)
        spans = _span_column(columns)
        is_indexed = width > 2 and sum(map(str.isdecimal, columns[0])) >= _NEARLY_ALL * count
        tags = spans if spans is not None else _plain_tag_column(columns)
        words = next((n for n in range(is_indexed, width) if n != tags), 0)
        return cls(
            width,
            words,
            tags,
            names or (_CONLL_2003 if (width, words, tags) == (4, 0, 3) else ()),
            has_header=is_header,
            has_spans=spans is not None,
            has_sentences=len(blocks) > 1,
            is_regular=len(columns[0]) + is_header >= _NEARLY_ALL * count,
            opens_as_table=len(first) != width,
        )

    @property
    def is_conllu(self) -> bool:
        return self.names == _CONLLU

    @property
    def has_word_lines(self) -> bool:
        """Whether its tags, or else its header, show that a line is a word and not a text."""
        names_words = self.has_header and plain(self.names[self.words]) in WORD_COLUMNS
        return names_words or (self.has_spans and not self.opens_as_table)

    def is_comment(self, line: str) -> bool:
        """`#` may also be a word or begin a hashtag. Then the line has a tag in its place."""
        if not line.startswith("#"):
            return False
        if self.words or len(fields := _fields(line, self.width)) != self.width:
            return True
        if self.has_spans:
            return not SPAN_TAG.fullmatch(fields[self.tags])
        return fields[0] == "#" and self.width > 2 and ("=" in line or fields[1] == "id")


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    """A sentence may begin with "Word" too, but then its tag is one that recurs."""
    names_words = any(plain(name) in (*WORD_COLUMNS, "text") for name in first)
    is_tagged = any(map(SPAN_TAG.fullmatch, first)) or any(first[-1] == f[-1] for f in others)
    return names_words and not is_tagged


def _span_column(columns: list[tuple[str, ...]]) -> int | None:
    def types(number: int) -> list[str]:
        return [tag[2:] for tag in columns[number] if tag[1:2] in ("-", "_")]

    found = [
        number
        for number, tags in enumerate(columns)
        if sum(map(bool, map(SPAN_TAG.fullmatch, tags))) >= _NEARLY_ALL * len(tags)
        and ("O" in tags or types(number))
    ]
    # CoNLL-2003 has chunks before its entities. GermEval has nested entities after its own.
    while len(found) > 1:
        outer, inner = types(found[-2]), types(found[-1])
        if not (len(inner) < len(outer) and {*inner} <= {*outer}) or "NP" in outer:
            break
        found.pop()
    return found[-1] if found and len(columns) > 1 else None


def _plain_tag_column(columns: list[tuple[str, ...]]) -> int:
    """The last, unless there are two and the first has far fewer different values."""
    counts = [len(set(values)) for values in columns]
    return 0 if len(counts) == 2 and counts[1] > 3 * counts[0] + 10 else len(counts) - 1


def conll_records(path: Path, layout: Layout) -> Records:
    """In CoNLL-U, `tags` is UPOS. Ranges such as 3-4 and empty nodes such as 8.1 are no words."""
    is_conllu, header_is_due = layout.is_conllu, layout.has_header
    for block in _blocks(text_lines(path)):
        rows: list[list[str]] = []
        for number, line in block:
            if "-DOCSTART-" in line or ((is_conllu or not rows) and layout.is_comment(line)):
                continue
            fields = line.split("\t") if is_conllu else _fields(line, layout.width)
            if len(fields) != layout.width:
                raise UsageError(
                    f"{path}, line {number}: {len(fields)} fields where {layout.width} belong."
                )
            if not header_is_due and (not is_conllu or fields[0].isdigit()):
                rows.append(fields)
            header_is_due = False
        if rows:
            columns = list(map(list, zip(*rows, strict=True)))
            record = {"tokens": columns[layout.words]}
            record |= {"tags": columns[layout.tags]} if layout.width > 1 else {}
            record |= zip(layout.names, columns, strict=False)
            record |= {str(position): cells for position, cells in enumerate(columns, start=1)}
            yield f"{path}, line {block[0][0]}", record


def conllu_layout() -> Layout:
    return Layout(len(_CONLLU), 1, 3, _CONLLU)


def _fields(line: str, width: int | None = None) -> list[str]:
    """Between tabs, a word may be blank or hold a space."""
    fields = re.split("[ \t]+", line.strip(" \t"))
    if width is None or len(fields) == width:
        return fields
    if len(tabbed := line.rstrip(" \t").split("\t")) == width:
        return tabbed
    return ["", *fields] if len(fields) == width - 1 and line[0] in " \t" else fields


def _blocks(lines: Iterable[str]) -> Iterator[list[_Line]]:
    numbered = enumerate((line.rstrip("\r\n") for line in lines), start=1)
    for filled, group in groupby(numbered, key=lambda line: bool(line[1].strip())):
        if filled:
            yield list(group)

"""Sentences with a tag on each word: CoNLL, CoNLL-U, and the leaves of Penn-style trees.

Each record has `tokens` and `tags`, and may offer its other columns by name.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from nlp_ttt.reading.rows import Records
from transferbench import UsageError

_CONLLU_FIELDS = 10
_CONLL_2003 = ("tokens", "pos", "chunk", "ner")
_LEAF = re.compile(r"\(([^\s()]+)\s+([^\s()]+)\)")
_METADATA = re.compile(r"\(METADATA(\s*\([^()]*\))*\s*\)")
_NOT_WORDS = ("CODE", "ID", "LB", "-NONE-")

_Line = tuple[int, str]


def conll_records(lines: list[str], path: Path) -> Records:
    """A word and its tags on each line, and a blank line between sentences. `tags` is the last."""
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if first.count("\t") == _CONLLU_FIELDS - 1:
        yield from conllu_records(lines, path)
        return
    width = None
    for sentence in _sentences(lines):
        rows = []
        for number, line in sentence:
            if not line.startswith("-DOCSTART-"):
                rows.append(re.split("[ \t]+", line.strip(" \t")))
                width = width or max(2, len(rows[0]))
                _expect(width, rows[-1], path, number)
        if rows:
            columns = list(map(list, zip(*rows, strict=True)))
            named = dict(zip(_CONLL_2003, columns, strict=True)) if width == 4 else {}
            record = {"tokens": columns[0], "tags": columns[-1], **named}
            yield f"{path}, line {sentence[0][0]}", record


def conllu_records(lines: list[str], path: Path) -> Records:
    """`tags` is UPOS. Ranges such as 3-4 and empty nodes such as 8.1 are no words."""
    for sentence in _sentences(lines):
        rows = []
        for number, line in sentence:
            if not line.startswith("#"):
                _expect(_CONLLU_FIELDS, fields := line.split("\t"), path, number)
                if fields[0].isdigit():
                    rows.append(fields)
        if rows:
            _, tokens, _, upos, xpos, *_ = map(list, zip(*rows, strict=True))
            record = {"tokens": tokens, "tags": upos, "upos": upos, "xpos": xpos}
            yield f"{path}, line {sentence[0][0]}", record


def tree_records(lines: list[str], path: Path) -> Records:
    """Editorial codes, metadata and empty categories are no words."""
    tree, depth, start = "", 0, 1
    for number, line in enumerate(lines, start=1):
        if not tree.strip():
            start = number
        tree, depth = tree + line, depth + line.count("(") - line.count(")")
        if depth == 0:
            leaves = [leaf for leaf in _LEAF.findall(_METADATA.sub("", tree)) if _is_word(*leaf)]
            if leaves:
                tags, tokens = zip(*leaves, strict=True)
                tags_alone = [re.sub(r"[-=]\d+$", "", tag) for tag in tags]
                yield f"{path}, line {start}", {"tokens": list(tokens), "tags": tags_alone}
            tree = ""
    if depth:
        raise UsageError(f"{path}, line {start}: this tree's brackets do not match.")


def _is_word(tag: str, word: str) -> bool:
    return tag not in _NOT_WORDS and not word.startswith("*") and (word != "0" or tag == "CD")


def _sentences(lines: list[str]) -> Iterator[list[_Line]]:
    numbered = enumerate((line.rstrip("\r\n") for line in lines), start=1)
    for filled, group in groupby(numbered, key=lambda line: bool(line[1].strip())):
        if filled:
            yield list(group)


def _expect(width: int, fields: list[str], path: Path, number: int) -> None:
    if len(fields) != width:
        raise UsageError(f"{path}, line {number}: {len(fields)} fields where {width} belong.")

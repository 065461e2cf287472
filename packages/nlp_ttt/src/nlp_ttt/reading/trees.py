"""The leaves of Penn-style trees, as records with `tokens` and `tags`."""

import re
from pathlib import Path

from nlp_ttt.reading.rows import Records
from transferbench import UsageError
from transferbench.storage.tables import text_lines

_LEAF = re.compile(r"\(([^\s()]+)\s+([^\s()]+)\)")
_METADATA = re.compile(r"\(METADATA(\s*\([^()]*\))*\s*\)")
_NOT_WORDS = ("CODE", "ID", "LB", "-NONE-")


def tree_records(path: Path) -> Records:
    """Editorial codes, metadata and empty categories are no words."""
    tree, depth, start = "", 0, 1
    for number, line in enumerate(text_lines(path), start=1):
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

"""What a cell holds: nothing, a list that was saved as text, or the answers to a question."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ENTRY = re.compile(rf"(?:np\.\w++\()?+({_QUOTED}|-?\d++|nan|None)\)?+")
# Python puts commas between a list's entries, and NumPy only spaces.
_LIST = re.compile(rf"\[\s*+(?:{_ENTRY.pattern}[\s,]*+)*+\]")


class NamedNumber(int):
    """A label that is stored as a number, in a file whose metadata names it."""

    name: str


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # A float that differs from itself is NaN, which is how pandas saves an empty cell.
    return cell is None or cell != cell or cell == []


def as_list(cell: Any, of_numbers: bool = True) -> list[Any] | None:
    """A list, also if it was written into a table as JSON, Python or NumPy print one."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    if not _LIST.fullmatch(cell := cell.strip()):
        return None
    try:
        entries = json.loads(cell)
    except ValueError:
        try:
            entries = [None if e == "nan" else ast.literal_eval(e) for e in _ENTRY.findall(cell)]
        except (SyntaxError, ValueError):
            return None
    return entries if of_numbers or any(isinstance(e, str) for e in entries) else None


def as_answers(cell: Any) -> list[tuple[str, Any]]:
    """Each answer's text, and where it starts if that is given.

    SQuAD has a list of objects, the Hub an object of lists, and a table may have just the text.
    """
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        cell = _printed_answers(cell)
    if isinstance(cell, dict):
        texts, starts = (_listed(cell.get(key)) for key in ("text", "answer_start"))
        answers = list(zip(texts, starts + [None] * len(texts), strict=False))
    else:
        answers = [
            (entry.get("text"), entry.get("answer_start"))
            if isinstance(entry, dict)
            else (entry, None)
            for entry in _listed(cell)
        ]
    return [(str(text), start) for text, start in answers if not is_empty(text)]


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


def _printed_answers(cell: str) -> Any:
    if (entries := as_list(cell, of_numbers=False)) is not None:
        return entries
    # pandas prints the Hub's lists as array([...], dtype=...).
    bare = re.sub(rf"array\(({_LIST.pattern})(,\s*dtype=[^)]*)?\)", r"\1", cell.strip())
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        parsed = ast.literal_eval(bare)
        if all(isinstance(entry, dict) for entry in _listed(parsed)):
            return parsed
    return cell

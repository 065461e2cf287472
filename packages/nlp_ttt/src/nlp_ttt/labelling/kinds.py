"""Tells from a file's labels what kind of problem it poses."""

import re
from collections.abc import Sequence

from nlp_ttt.labelling.files import UserFile
from nlp_ttt.reading.cells import NamedNumber, as_list
from nlp_ttt.reading.conll import SPAN_TAG
from nlp_ttt.reading.texts import ANSWERS, PASSAGES, WORD_KINDS
from nlp_ttt.tasks.labels import MOST_CLASSES, label_key
from transferbench import UsageError
from transferbench.storage.tables import as_number, plain, quoted

_MOST_GRADES = 20
_QUANTITIES = re.compile("score|rating|overall|count|price|age$|year")
_CLASS_COLUMNS = ("label", "labels", "class", "goldlabel", "intent", "category", "topic")
_LEAST_SHARE_OF_IDS = 0.8


def guess_kind(file: UserFile, classes: Sequence[str] | None) -> str:
    if "label" not in file.header.used:
        return "language"
    if _has_answers(file):
        return "questions"
    if _has_tags(file):
        return _word_kind(file, classes)
    check_one_label(file, split_texts=not classes)
    cells = file.labels
    numbers = [n for cell in cells if (n := as_number(cell, ".")) is not None]
    # Mostly numbers are numbers, so that a stray word among them is reported with its row.
    if classes or 2 * len(numbers) < len(cells) or isinstance(cells[0], NamedNumber):
        return "classification"
    column = plain(file.header.used["label"])
    return "classification" if _are_classes(numbers, column) else "regression"


def _has_answers(file: UserFile) -> bool:
    used = {key: plain(name) for key, name in file.header.used.items()}
    if "pair" not in used:
        return False
    first = file.labels[0]
    if isinstance(first, dict) or (isinstance(first, list) and isinstance(first[0], dict)):
        return True
    is_named_so = used["label"] in map(plain, ANSWERS) and used["pair"] in PASSAGES
    verdicts = ("true", "false", "yes", "no", "maybe", 0, 1)
    return is_named_so and not all(label_key(cell) in verdicts for cell in file.labels)


def _has_tags(file: UserFile) -> bool:
    """Whether there is a label for each word."""
    first = file.rows[0].cells
    is_listed = bool(as_list(first["label"]))
    if is_listed and as_list(first["text"], of_numbers=False):
        return True
    if not (is_listed or isinstance(first["label"], str)):
        return False
    tags = [as_list(cell) or str(cell).split() for cell in file.labels]
    aligned = sum(len(t) == len(row.words("text")) for row, t in zip(file.rows, tags, strict=True))
    is_evident = is_listed or all(SPAN_TAG.fullmatch(str(tag)) for row in tags for tag in row)
    if is_evident:
        return 2 * aligned > len(tags) and max(map(len, tags)) > 1
    return aligned == len(tags) and max(map(len, tags)) > 2


def _word_kind(file: UserFile, classes: Sequence[str] | None) -> str:
    tags = {tag for row in file.rows for tag in row.tags("label")}
    if all(tag.isdecimal() for tag in tags):
        if classes and not any(name.isdecimal() for name in classes):
            tags, classes = set(classes), None
        elif not classes and "pos" not in plain(file.header.used["label"]):
            raise numbered_tags_error(file)
    matches = [match for tag in tags if (match := SPAN_TAG.fullmatch(tag))]
    types = {match["kind"].casefold() for match in matches if match["kind"]}
    # Among entities' tags, a stray one is a mistake, which is then reported with its row.
    are_entities = types and "O" in tags and 2 * len(matches) > len(tags)
    if classes or not (are_entities or len(matches) == len(tags)):
        return "tagging"
    return "entities" if len(types) > 1 else "spans"


def numbered_tags_error(file: UserFile) -> UsageError:
    return UsageError(
        f"{file.path} has numbers for tags, and entities cannot be scored without the tags' names. "
        "List them in order with --set classes=O,B-PER,I-PER,... To score each word's number as "
        "it is, use --set kind=tagging."
    )


def _are_classes(numbers: list[float], column: str) -> bool:
    """A few whole numbers are. Many are if they recur, and their column or their range says so."""
    distinct = set(numbers) - {-1}
    if any(number % 1 for number in distinct):
        return False
    if len(set(numbers)) <= _MOST_GRADES:
        return True
    are_ids = 0 <= min(distinct) <= max(distinct) <= MOST_CLASSES and not _QUANTITIES.search(column)
    is_dense = len(distinct) >= _LEAST_SHARE_OF_IDS * max(distinct)
    recur = len(numbers) >= 2 * len(distinct)
    return are_ids and is_dense + recur + (column in _CLASS_COLUMNS) >= 2 and (is_dense or recur)


def check_one_label(file: UserFile, split_texts: bool) -> None:
    """Refuse multi-label data, and take a label out of its list if it is alone there.

    With `split_texts`, "joy,anger" is two labels if each of them also occurs alone.
    """
    alone = {label_key(cell) for cell in file.labels} if split_texts else set()
    # In a column of numbers, "2,5" is more likely one number than two.
    are_numbers = plain(file.header.used["label"]) != "labels" and all(
        as_number(cell, ".") is not None for cell in file.labels if "," in str(cell)
    )
    for row in file.rows:
        cell = row.cells["label"]
        if (parts := as_list(cell)) is None:
            parts = re.split(r"\s*[;|]\s*|\s+" if are_numbers else r"\s*[,;|]\s*|\s+", str(cell))
            if len(parts) == 1 or not alone.issuperset(map(label_key, parts)):
                continue
        if len(parts) > 1:
            raise row.error(
                f"{quoted(cell)} is several labels for one text. Multi-label data is not "
                "supported: keep one label a text, or make a yes-or-no column for one label and "
                "name it in --set label_column="
            )
        row.cells["label"] = parts[0] if parts else None
    file.skip("no label", lambda row: row.cells["label"] is None)
    _check_not_words(file)


def _check_not_words(file: UserFile) -> None:
    labels = {str(cell).strip() for cell in file.labels}
    if "O" in labels and len(labels) > 1 and all(re.match("O$|[BIES]-", tag) for tag in labels):
        raise UsageError(
            f"{file.path} has a word and its entity tag on each row, and no column that says which "
            "sentence it is in. Add one called sentence_id."
        )


def check_fits(file: UserFile, kind: str) -> None:
    """For a model whose head decides the kind."""
    given = "an answer" if _has_answers(file) else "tags" if _has_tags(file) else "one label"
    wanted = "an answer" if kind == "questions" else "tags" if kind in WORD_KINDS else "one label"
    if given != wanted and kind != "questions":
        raise UsageError(f"the model gives each text {wanted}, and {file.path} has {given}.")

"""Labels that are classes or numbers: one for each text, or a class for each word."""

from collections.abc import Mapping
from typing import Any

from nlp_ttt.labelling.files import Hints, UserFile
from nlp_ttt.labelling.kinds import check_one_label
from nlp_ttt.problems import KINDS, Problem, Regression
from nlp_ttt.reading.cells import NamedNumber
from nlp_ttt.reading.rows import Row
from nlp_ttt.tasks.labels import Classes, Label, label_key, tagged_words, tidy
from transferbench.storage.tables import as_number, decimal_mark, quoted

_MISSING_NUMBERS = frozenset(("-", "na", "n/a", "nan", "null", "none"))
_MOST_HIDDEN_SHARE = 0.1
_ADVICE = ". Map a test file's labels with --set label_map=FROM=TO,... A blank TO skips its rows"


def label_texts(sources: list[UserFile], shifted: list[UserFile], hints: Hints) -> Problem:
    for files, label_map in ((sources, {}), (shifted, hints.label_map)):
        for file in files:
            _clean(file, label_map, hints)
    if hints.kind == "classification":
        return _as_classes([*sources, *shifted], hints)
    for file in (*sources, *shifted):
        file.relabel(lambda row: row.number("label"))
    return Regression()


def label_words(sources: list[UserFile], shifted: list[UserFile], hints: Hints) -> Problem:
    for files, label_map in ((sources, {}), (shifted, hints.label_map)):
        for file in files:
            for row in file.rows:
                tags = tagged_words(row, "text", "label")[1]
                row.cells["label"] = [file.rename(tag, label_map) for tag in tags]
    return _as_classes([*sources, *shifted], hints)


def _clean(file: UserFile, label_map: Mapping[Label, str], hints: Hints) -> None:
    """Leave each row one label, as a number if it is one, and skip the rows that have none."""
    check_one_label(file, split_texts=hints.is_guessed and not hints.classes)
    for row in file.rows:
        row.text("label")  # It refuses what is neither a word nor a number.
    if 2 * sum(as_number(cell, ".") is not None for cell in file.labels) >= len(file.rows):
        missing = _MISSING_NUMBERS
        mark = hints.decimal_mark or decimal_mark(file.labels)
        file.relabel(lambda row: _number(row, mark))
    else:
        missing = frozenset(() if "+" in file.labels else "-")
    listed = {*map(label_key, hints.classes or ()), *label_map}
    file.skip("no label", lambda row: label_key(row.cells["label"]) in missing - listed)
    is_settled = hints.kind == "regression" or -1 in listed
    if not is_settled and (hints.classes or _hides_labels(file)):
        file.skip("the hidden label -1", lambda row: label_key(row.cells["label"]) == -1)
    file.relabel(lambda row: file.rename(row.cells["label"], label_map))
    file.skip("a label that label_map drops", lambda row: row.cells["label"] == "")


def _number(row: Row, mark: str | None) -> Any:
    """The label as a number if it is one. `mark` is the decimal mark of its column."""
    if not isinstance(cell := row.cells["label"], str) or as_number(cell, ".") is None:
        return cell
    if (number := as_number(cell, mark)) is None:
        raise row.error(
            f"the label {quoted(cell)} could be {as_number(cell, '.'):g} or "
            f"{as_number(cell, ','):g}. Say which with --set decimal_mark=point or "
            "--set decimal_mark=comma"
        )
    return tidy(number)


def _hides_labels(file: UserFile) -> bool:
    """Whether -1 stands for no label, as on the Hub, rather than for a negative opinion."""
    keys = list(map(label_key, file.labels))
    others = set(keys) - {-1}
    if any(isinstance(cell, NamedNumber) for cell in file.labels):
        return True
    if others == {1} or any(not isinstance(key, str) and key < 0 for key in others):
        return False
    if others == {0, 1} and keys.count(-1) > _MOST_HIDDEN_SHARE * len(keys):
        raise file.rows[keys.index(-1)].error(
            "the label is -1, which may be a class or mark a hidden label. Say which with "
            "--set classes=-1,0,1 or --set classes=0,1"
        )
    return True


def _as_classes(files: list[UserFile], hints: Hints) -> Problem:
    """The classes are those that the user lists, or else the first file's, or the head's."""
    by_word = hints.kind == "tagging"
    seen = (cell for label in files[0].labels for cell in (label if by_word else [label]))
    listed = Classes.numbered(hints.classes) if hints.classes else None
    classes = listed or Classes(dict.fromkeys(seen))
    head = hints.head if hints.head and hints.head.kind == hints.kind else None
    if (
        head
        and hints.trains
        and {*map(label_key, head.classes)} != {*map(label_key, classes.names)}
    ):
        head = None
    steps = [*filter(None, [listed]), Classes.of_head(head.classes)] if head else [classes]
    for file in files:
        _classify(file, steps, by_word)
    return head or KINDS[hints.kind](classes.names, "accuracy")


def _classify(file: UserFile, steps: list[Classes], by_word: bool) -> None:
    """A number may first get its name from the user's list, and that name then find the head's."""
    found: dict[Any, Label] = {}

    def classified(row: Row, cell: Any) -> Label:
        if cell not in found:
            label = cell
            for classes in steps:
                label = classes.label(row, label, _ADVICE)
            found[cell] = label
            if label_key(cell) != label_key(label):
                file.renamed[str(cell)] = label
        return found[cell]

    if by_word:
        file.relabel(lambda row: [classified(row, tag) for tag in row.cells["label"]])
    else:
        file.relabel(lambda row: classified(row, row.cells["label"]))

"""Labels that are spans: entities, with or without their types, and the answers in a passage."""

from collections.abc import Mapping
from functools import cache, partial

from nlp_ttt.labelling.files import Hints, UserFile
from nlp_ttt.labelling.kinds import numbered_tags_error
from nlp_ttt.problems import Entities, Problem, Questions, SpanFinding
from nlp_ttt.reading.conll import SPAN_TAG
from nlp_ttt.reading.rows import Row
from nlp_ttt.reading.texts import text_of
from nlp_ttt.tasks.labels import (
    Classes,
    Label,
    label_key,
    located_answers,
    tagged_words,
    tidy,
    typed_spans,
)
from transferbench import UsageError
from transferbench.storage.tables import quoted


def label_entities(sources: list[UserFile], shifted: list[UserFile], hints: Hints) -> Problem:
    for files, label_map in ((sources, {}), (shifted, hints.label_map)):
        for file in files:
            _name_tags(file, hints)
            rename = cache(partial(_new_type, file, label_map))
            for row in file.rows:
                row.cells["label"] = typed_spans(row, row.cells["label"], rename)
    problem = _typed_problem(sources, shifted, hints) if hints.kind == "entities" else None
    spelt = {label_key(name): name for name in problem.types} if problem else {}

    @cache
    def respelt(tag: str) -> str:
        if tag == "O" or problem is None:
            return tag[0]
        return tag[:2] + spelt.setdefault(label_key(tag[2:]), str(tidy(tag[2:])))

    for file in (*sources, *shifted):
        file.relabel(lambda row: list(map(respelt, row.cells["label"])))
    return problem or (hints.head if isinstance(hints.head, SpanFinding) else SpanFinding())


def _name_tags(file: UserFile, hints: Hints) -> None:
    file.relabel(lambda row: tagged_words(row, "text", "label")[1])
    tags = {tag for tags in file.labels for tag in tags}
    if all(tag.isdecimal() for tag in tags):
        # The head's order is no guide: a corpus and a model seldom number their tags alike.
        if not hints.classes:
            raise numbered_tags_error(file)
        names = Classes.numbered(hints.classes)
        file.relabel(lambda row: [str(names.label(row, tag)) for tag in row.cells["label"]])
        tags = set(hints.classes)
    if "O" in tags and not any(map(SPAN_TAG.fullmatch, tags - {"O"})):
        # Few-NERD and others give the type alone. Neighbours of one type are then one entity.
        file.relabel(lambda row: [tag if tag == "O" else f"I-{tag}" for tag in row.cells["label"]])


def _new_type(file: UserFile, label_map: Mapping[Label, str], name: str) -> str | None:
    renamed = file.rename(name, label_map)
    return None if renamed != name and renamed in ("", "O") else renamed


def _typed_problem(
    sources: list[UserFile], shifted: list[UserFile], hints: Hints
) -> Entities | None:
    """None if the types differ so much that only spans can be compared, as from CoNLL to WNUT."""
    first = (sources or shifted)[0]
    types = Classes(dict.fromkeys(_types(first))).names
    problem = Entities(("O", *(f"{role}-{name}" for name in types for role in "BI")))
    if isinstance(head := hints.head, Entities) and (
        not hints.trains or {*map(label_key, types)} <= {*map(label_key, head.types)}
    ):
        problem = head
    elif "" in types or not types:
        raise UsageError(f"{first.path} has no entities with types. Use --set kind=spans.")
    known = set(map(label_key, problem.types))
    for file in shifted:
        found = _types(file)
        shared = sum(label_key(name) in known for name in found)
        if 2 * shared < len(found) and hints.is_guessed and hints.trains and not hints.label_map:
            return None
        if found and not shared:
            raise UsageError(
                f"{file.path} has the types {quoted(sorted(set(found)))}, and the model "
                f"{quoted(list(problem.types))}. Map them with --set label_map=FROM=TO,..."
            )
    return problem


def _types(file: UserFile) -> list[str]:
    """One for each entity."""
    return [tag[2:] for tags in file.labels for tag in tags if tag[0] == "B"]


def label_questions(sources: list[UserFile], shifted: list[UserFile], hints: Hints) -> Problem:
    def passage(row: Row) -> str:
        return text_of(row, "questions", paired=True)[1]

    for file in (*sources, *shifted):
        if "pair" not in file.header.used:
            raise UsageError(
                f"{file.path} needs a question and a passage. Name their columns with "
                "--set text_column= and pair_column=."
            )
        file.relabel(lambda row: located_answers(row, passage(row)))
        file.skip("no label", lambda row: not row.cells["label"])
        file.skip(
            "an answer that is not in the passage",
            lambda row: not any(text in passage(row) for text, _ in row.cells["label"]),
        )
    return Questions()

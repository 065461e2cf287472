"""A user's file of texts, whose columns go by the usual names unless the user gives others."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nlp_ttt.reading.cells import as_list, is_empty
from nlp_ttt.reading.conll import WORD_COLUMNS
from nlp_ttt.reading.headerless import LINE, guess_positions
from nlp_ttt.reading.rows import Column, ColumnError, Row, as_rows, sampled
from nlp_ttt.reading.sentences import in_sentences
from nlp_ttt.reading.tables import read_records
from transferbench import UsageError
from transferbench.storage.tables import NoHeaderError, plain

WORD_KINDS = ("tagging", "spans", "entities")
PASSAGES = ("context", "passage", "paragraph")
ANSWERS = ("answers", "answer", "answer_text")

_PAIRS = (
    *(("question", second) for second in (*PASSAGES, "sentence", "text", "answer")),
    *(("question1", "question2"), ("sentence_A", "sentence_B"), ("#1 String", "#2 String")),
    *(("text1", "text2"), ("text_a", "text_b"), ("query", "passage"), ("claim", "evidence")),
)
_TEXT = Column(
    ("text", "sentence", "sentence1", "premise", "review", "reviewText", "tokens", "words"),
    rarer_names=(
        *("tweet", "tweet_text", "comment", "comment_text", "content", "message", "utterance"),
        *("phrase", "document", "abstract", "headline", *WORD_COLUMNS, LINE),
        *dict.fromkeys(first for first, _ in _PAIRS),
    ),
)
_PAIR = Column(("text_pair", "sentence2", "hypothesis"), required=False)
_LABEL = Column(
    (
        *("label", "tags", "labels", "gold_label", "class", "sentiment", "score", "rating"),
        *("overall", "ner_tags", "pos_tags"),
    ),
    rarer_names=(
        *("polarity", "intent", "emotion", "target", "category", "topic", "is_duplicate"),
        *("quality", "relatedness_score", "tag", "ner_tag", "ner", "upos", *ANSWERS),
    ),
)
_USUAL_NAMES = (*_TEXT.names, *_TEXT.rarer_names, *_LABEL.names, *_LABEL.rarer_names)


class ColumnNames(NamedTuple):
    """What the user said: a name, a position from 1, or None for a usual name."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None


def read_rows(path: Path, names: ColumnNames, labelled: bool, kind: str = "auto") -> Iterator[Row]:
    """Their cells are `text`, and where the file has them, `pair`, `label` and `answer_start`."""
    columns = {
        "text": Column((names.text,)) if names.text else _TEXT,
        "pair": Column((names.pair,)) if names.pair else _PAIR,
    }
    if labelled:
        columns["label"] = Column((names.label,)) if names.label else _LABEL
        columns["answer_start"] = Column(("answer_start",), required=False)
    try:
        records = read_records(path, columns, _USUAL_NAMES)
    except NoHeaderError as error:
        positions = None
        with suppress(UsageError):
            positions = guess_positions(path) if labelled and not any(names) else None
        if not positions:
            raise ColumnError(str(error)) from None
        return read_rows(path, ColumnNames(text=positions[0], label=positions[1]), labelled, kind)
    if kind in ("auto", *WORD_KINDS):
        records = in_sentences(records, (names.text,) if names.text else WORD_COLUMNS)
    sample, records = sampled(records)
    header = {plain(name) for _, record in sample for name in record}
    if not (names.text or names.pair) and (pair := _usual_pair(header, columns.get("label"))):
        columns |= {"text": Column(pair[:1]), "pair": Column(pair[1:])}
    return as_rows(records, columns)


def _usual_pair(header: set[str], label: Column | None) -> tuple[str, ...]:
    """Two columns whose names go together, such as QNLI's `question` and `sentence`."""
    if label:
        labels = (name for name in map(plain, label.names + label.rarer_names) if name in header)
        header = header - {next(labels, "")}
    if not header.isdisjoint(map(plain, _PAIR.names)):
        return ()
    return next((pair for pair in _PAIRS if header.issuperset(map(plain, pair))), ())


def has_text(row: Row) -> bool:
    return not any(is_empty(row.cells[key]) for key in ("text", "pair") if key in row.cells)


def text_of(row: Row, kind: str, paired: bool) -> tuple[str, ...]:
    """A row's input, in the form that a problem of that kind takes."""
    if kind in WORD_KINDS:
        return tuple(map(_encodable, row.words("text")))
    keys = ("text", "pair")[: 1 + paired]
    texts = [
        " ".join(row.words(key)) if as_list(row.cells[key], of_numbers=False) else row.text(key)
        for key in keys
    ]
    if kind in ("language", "questions"):
        # Spaces count here: a language model scores them, and an answer's start follows them.
        cells = (row.cells[key] for key in keys)
        texts = [c if isinstance(c, str) else text for c, text in zip(cells, texts, strict=True)]
    return tuple(map(_encodable, ["\n".join(texts)] if kind == "language" else texts))


def _encodable(text: str) -> str:
    """JSON can hold half of an emoji, as in a tweet that was cut short. No tokenizer takes that."""
    return text.encode(errors="replace").decode()


def in_paragraphs(rows: Iterable[Row]) -> Iterator[Row]:
    """In a plain text file that has blank lines, the lines between them are one row."""
    sample, rows = sampled(rows)
    is_plain = sample and sample[0].header == ({"text": LINE}, ())
    if not is_plain or sample[-1].position - sample[0].position < len(sample):
        yield from rows
        return
    block: list[Row] = []
    for row in rows:
        if block and row.position > block[-1].position + 1:
            yield _paragraph(block)
            block = []
        block.append(row)
    yield _paragraph(block)


def _paragraph(lines: list[Row]) -> Row:
    return replace(lines[0], cells={"text": "\n".join(row.cells["text"] for row in lines)})


def read_texts(
    path: Path,
    kind: str,
    text_column: str | None = None,
    pair_column: str | None = None,
    paired: bool | None = None,
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each text after its `Row.position`, one at a time. Labels and blank texts are passed over.

    Unless `paired` is given, the file's columns say whether the texts come in pairs.
    """
    paired = True if kind == "questions" else paired
    try:
        sample, rows = sampled(read_rows(path, ColumnNames(text_column, pair_column), False, kind))
        if paired and sample and "pair" not in sample[0].cells:
            raise ColumnError(f"{path} has one text to a row, and the model takes two.")
    except ColumnError as error:
        raise ColumnError(f"{error} Name columns with text_column= and pair_column=.") from None
    if kind in WORD_KINDS and all(len(str(row.cells["text"]).split()) == 1 for row in sample):
        rows = in_paragraphs(rows)  # A CoNLL file without its tags.
    for row in filter(has_text, rows):
        yield row.position, text_of(row, kind, "pair" in row.cells if paired is None else paired)

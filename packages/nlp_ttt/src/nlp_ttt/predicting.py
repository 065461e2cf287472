"""`transferbench predict`: labels a file's texts, a few hundred at a time."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from rich.console import Console

from nlp_ttt.predictor import Predictor, load
from nlp_ttt.reading.texts import read_texts
from nlp_ttt.tokens import Text
from transferbench import UsageError
from transferbench.cli import assignments
from transferbench.registry import Plugin
from transferbench.report.results import as_text
from transferbench.storage.files import replacing, user_path

_TEXTS_AT_ONCE = 256

Record = dict[str, Any]


def predict(flags: dict[str, Any], plugins: tuple[Plugin, ...]) -> None:
    source, out = user_path(flags["file"]), user_path(flags["out"])
    if not (write := _WRITERS.get(out.suffix.lower())):
        raise UsageError(f"--out must end in one of {', '.join(_WRITERS)}, not {out.name!r}.")
    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    if out.is_dir():
        raise UsageError(f"--out must be a file, and {out} is a folder.")
    if out.exists() and out.samefile(source):
        raise UsageError("--out is the file to label, which would be lost. Choose another.")
    settings = assignments(flags, "set")
    columns = {name: settings.pop(name, None) for name in ("text_column", "pair_column")}
    predictor = load(
        flags["model"], flags["device"], plugins, method=flags.get("method"), settings=settings
    )
    texts = read_texts(source, predictor.problem.kind, paired=predictor.takes_pairs, **columns)
    if (first := next(texts, None)) is None:
        raise UsageError(f"{source} holds no text.")
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write(_records(predictor, chain([first], texts)), file)
    print(f"Predictions: {out}")


def _records(predictor: Predictor, texts: Iterator[tuple[int, Text]]) -> Iterator[Record]:
    # Texts that take a step together must not be parted.
    size = predictor.arrival * max(1, _TEXTS_AT_ONCE // predictor.arrival)
    labelled = truncated = 0
    with Console(stderr=True).status("Labelling") as status:
        while part := list(islice(texts, size)):
            answers = predictor.predict_with_probabilities(text for _, text in part)
            for (row, text), answer in zip(part, answers, strict=True):
                _check_finite(answer, row)
                truncated += answer["truncated"]
                yield {"row": row, **predictor.problem.shown(text), **answer}
            labelled += len(part)
            status.update(f"Labelled {labelled:,} texts")
    note = f" The model saw only a part of {truncated:,}: raise max_length or windows with --set."
    print(f"Labelled {labelled:,} texts.{note if truncated else ''}", file=sys.stderr)


def _check_finite(answer: Record, row: int) -> None:
    try:
        json.dumps(answer, allow_nan=False)
    except ValueError:
        raise UsageError(
            f"the model's output for row {row} is not a number. If it adapts, its steps are too "
            "large: give a smaller one with --set step_sizes=SIZE."
        ) from None


def _write_lines(records: Iterable[Record], file: TextIO) -> None:
    file.writelines(_as_json(record) + "\n" for record in records)


def _write_array(records: Iterable[Record], file: TextIO) -> None:
    for number, record in enumerate(records):
        file.write((",\n" if number else "[\n") + _as_json(record))
    file.write("\n]\n")


def _write_table(records: Iterable[Record], file: TextIO, delimiter: str) -> None:
    """A text's classes get a column each, and a tagger's lists are written as JSON."""
    writer = csv.writer(file, delimiter=delimiter)
    for number, record in enumerate(records):
        if isinstance(record.get("probabilities"), dict):
            record |= {f"p({name})": value for name, value in record.pop("probabilities").items()}
        if not number:
            writer.writerow(record)
        writer.writerow(
            _as_json(cell) if isinstance(cell, list | tuple) else as_text(cell)
            for cell in record.values()
        )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_WRITERS: dict[str, Callable[[Iterable[Record], TextIO], None]] = {
    ".jsonl": _write_lines,
    ".json": _write_array,
    ".csv": partial(_write_table, delimiter=","),
    ".tsv": partial(_write_table, delimiter="\t"),
}

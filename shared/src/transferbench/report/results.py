"""The runs of a folder that have ended, and the flat files made from them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from transferbench.errors import UsageError
from transferbench.storage.files import read_jsonl, replacing, write_jsonl
from transferbench.storage.store import DONE, FAILED, RunFolder, Store, slug
from transferbench.storage.tables import NoHeaderError, as_number, decimal_mark, quoted, read_table
from transferbench.training.history import TRAINING_SPLIT

RUN_COLUMNS = (
    *("suite", "experiment", "task", "method", "variant", "model"),
    *("preset", "budget", "config_id", "seed"),
)
COLUMNS = (*RUN_COLUMNS, "status", "step", "split", "metric", "value")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")

Column = tuple[str, str]
"""A metric and a split."""


@dataclass(frozen=True)
class Result:
    """A run that has ended. One that was read from published rows has no folder."""

    folder: RunFolder | None
    config: dict[str, Any]
    status: str
    error: str | None
    records: list[dict[str, Any]]

    @property
    def labels(self) -> dict[str, Any]:
        return {column: self.config[column] for column in RUN_COLUMNS}

    @cached_property
    def finals(self) -> dict[Column, float]:
        """Each score at its greatest step."""
        records = sorted(self.records, key=lambda record: record["step"])
        return {(record["metric"], record["split"]): record["value"] for record in records}

    def rows(self) -> Iterator[dict[str, Any]]:
        """As in `results.csv`. A run that failed before its first score still gets a row."""
        labels = {**self.labels, "status": self.status}
        return ({**labels, **record} for record in self.records or [{"step": 0}])


def load_results(store: Store) -> list[Result]:
    results = []
    for folder in store.folders():
        if ending := folder.status():
            records = [row for row in folder.records() if row["split"] != TRAINING_SPLIT]
            results.append(Result(folder, folder.config(), records=records, **ending))
    return in_order(results)


def in_order(results: list[Result]) -> list[Result]:
    return sorted(results, key=_place)


def _place(result: Result) -> tuple[Any, ...]:
    config = result.config
    return (
        *(config["suite"], config["experiment"], config["preset"]),
        *(tuple(config["report"]["position"]), config["config_id"], config["seed"]),
    )


def write_csv(path: Path, results: list[Result]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for result in results:
            for row in result.rows():
                writer.writerow({column: as_text(cell) for column, cell in row.items()})


def read_csv(path: Path) -> list[Result]:
    """The runs of a `results.csv`, whose rows may be in any order."""
    try:
        rows = list(read_table(path, [[column] for column in COLUMNS]))
    except NoHeaderError as error:
        raise UsageError(f"{path} is not transferbench's results.csv: {error}") from None
    mark = decimal_mark(row["value"] for _, row in rows)
    values: dict[tuple[Any, ...], dict[tuple[int, str, str], float]] = {}
    statuses: dict[tuple[Any, ...], str] = {}
    for place, row in rows:
        cells: dict[str, Any] = {name: from_text(row[name].strip()) for name in COLUMNS}
        for name in ("budget", "seed", "step"):
            if not _WHOLE_NUMBER.fullmatch(cells[name]):
                raise UsageError(f"{place}: the {name} is {quoted(row[name])}, not a whole number.")
            cells[name] = int(cells[name])
        if (status := cells["status"].lower()) not in (DONE, FAILED):
            raise UsageError(f"{place}: the status is {quoted(status)}, not {DONE} or {FAILED}.")
        run = tuple(cells[name] for name in RUN_COLUMNS)
        scores, agrees = values.setdefault(run, {}), statuses.setdefault(run, status) == status
        if cells["metric"]:
            if (value := as_number(cells["value"], mark)) is None:
                raise UsageError(f"{place}: the value is {row['value'][:40]}, not a finite number.")
            score = cells["step"], cells["split"], cells["metric"]
            agrees &= scores.setdefault(score, value) == value
        if not agrees:
            raise UsageError(
                f"{place} contradicts an earlier row of the same run. "
                "Keep a repeated run in a folder of its own."
            )
    return [
        Result(
            None,
            dict(zip(RUN_COLUMNS, run, strict=True)),
            statuses[run],
            None if statuses[run] == DONE else "only its status was published",
            [
                {"step": step, "split": split, "metric": metric, "value": value}
                for (step, split, metric), value in scores.items()
            ],
        )
        for run, scores in values.items()
    ]


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def gather_outputs(root: Path, results: list[Result]) -> None:
    """Join each gathered output of all runs into one file, labelling every line with its run."""

    def rows(name: str) -> Iterator[dict[str, Any]]:
        for result in results:
            if result.folder and (path := result.folder.output(name)).exists():
                yield from ({**result.labels, **row} for row in read_jsonl(path))

    for name in {slug(name) for result in results for name in result.config["report"]["gathered"]}:
        write_jsonl(root / f"{name}.jsonl", rows(name))

"""The runs of a folder that have ended, and the flat files made from them."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from transferbench.errors import UsageError
from transferbench.planning.identity import Identity
from transferbench.registry import discover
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


class Origin(NamedTuple):
    """The folder that a result was read from, and its place among those that are compared."""

    place: int = 0
    name: str = ""
    is_published: bool = False


@dataclass(frozen=True)
class Result:
    """A run that has ended. One that was read from rows has no folder, and maybe no identity.

    `task_id` is equal for equal task settings and data, and empty if they are not known.
    `task_label` tells the task from others of the same name. A run `is_repeat` if an earlier folder
    has other scores for the same seeds of its configuration.
    """

    folder: RunFolder | None
    config: dict[str, Any]
    status: str
    error: str | None
    records: list[dict[str, Any]]
    identity: Identity | None = None
    task_id: str = ""
    task_label: str = ""
    origin: Origin = Origin()  # noqa: RUF009
    is_repeat: bool = False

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
    """A damaged run is an error, since a table without it would look complete."""
    results, installed = [], cache(discover)
    for folder in store.folders():
        folder.verify()
        if ending := folder.status():
            records = [row for row in folder.records() if row["split"] != TRAINING_SPLIT]
            config, identity = folder.config(), Identity.of_run(folder)
            suite = installed().suites.get(config["suite"]) if identity.partial else None
            if suite and suite.rescore:
                records = resolve_name(suite.rescore)(folder, records, installed())
            results.append(Result(folder, config, records=records, identity=identity, **ending))
    return in_order(results)


def identities_of(results: Iterable[Result]) -> dict[str, Identity]:
    """By `config_id`. A whole identity, from a seed that was added later, beats a partial one."""
    found: dict[str, Identity] = {}
    for result in results:
        key = result.config["config_id"]
        if result.identity and (key not in found or found[key].partial):
            found[key] = result.identity
    return found


def in_order(results: list[Result]) -> list[Result]:
    return sorted(results, key=_place)


def _place(result: Result) -> tuple[Any, ...]:
    config = result.config
    return (
        *(config["suite"], config["experiment"], config["preset"]),
        *(tuple(config["report"]["position"]), config["config_id"], result.is_repeat),
        config["seed"],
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
                "Keep a repeated run in a separate folder."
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

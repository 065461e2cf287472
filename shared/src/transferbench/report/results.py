"""The runs of a folder that have ended, and the flat files made from them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transferbench.storage.files import read_jsonl, replacing, write_jsonl
from transferbench.storage.store import RunFolder, Store, slug
from transferbench.training.history import TRAINING_SPLIT

RUN_COLUMNS = (
    *("suite", "experiment", "task", "method", "variant", "model"),
    *("preset", "budget", "config_id", "seed"),
)
COLUMNS = (*RUN_COLUMNS, "status", "step", "split", "metric", "value")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
            # A run that failed before its first score still gets a row.
            for record in result.records or [{"step": 0}]:
                row = {**result.labels, "status": result.status, **record}
                writer.writerow({column: as_text(cell) for column, cell in row.items()})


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

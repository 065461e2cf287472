"""Reads what is to be compared: folders of runs, and folders of published rows.

A published folder has `results.csv`, and may have `tasks.json` and `claims.yaml`, either itself or
in a subfolder for each suite.
"""

import csv
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from transferbench.errors import UsageError
from transferbench.registry import Registry
from transferbench.report.results import (
    COLUMNS,
    RUN_COLUMNS,
    Result,
    from_text,
    in_order,
    load_results,
)
from transferbench.storage.files import read_json
from transferbench.storage.store import DONE, FAILED, Store


class Claim(NamedTuple):
    suite: str
    claim: str
    verdict: str
    evidence: str


@dataclass
class Inputs:
    """`task_ids` maps a `config_id` to a hash of its task's settings and data."""

    results: list[Result] = field(default_factory=list)
    task_ids: dict[str, str] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_inputs(folders: Sequence[Path], registry: Registry) -> Inputs:
    inputs = Inputs()
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.")
        before = len(inputs.results)
        if Store(folder).folders():
            _add_runs(inputs, Store(folder))
        else:
            _add_published(inputs, folder)
        if not any(result.status == DONE for result in inputs.results[before:]):
            raise UsageError(f"{folder} holds no run that has finished. Repeat its command first.")
    # A run that is in two folders counts once.
    key = ("experiment", "preset", "variant", "config_id", "seed")
    distinct: dict[tuple[Any, ...], Result] = {}
    for result in inputs.results:
        distinct.setdefault(tuple(result.config[name] for name in key), result)
    inputs.results = in_order(_described(list(distinct.values()), registry))
    inputs.claims = list(dict.fromkeys(inputs.claims))
    return inputs


def _add_runs(inputs: Inputs, store: Store) -> None:
    results = load_results(store)
    inputs.results += results
    for result in results:
        if result.folder and result.config["config_id"] not in inputs.task_ids:
            task = json.dumps([result.config["task_settings"], result.folder.provenance()["data"]])
            digest = hashlib.sha256(task.encode()).hexdigest()[:12]
            inputs.task_ids[result.config["config_id"]] = digest
    if unfinished := len(store.folders()) - len(results):
        inputs.notes.append(
            f"{unfinished} run(s) in {store.root} have not ended, and are left out."
        )


def _add_published(inputs: Inputs, folder: Path) -> None:
    tables = sorted(folder.glob("results.csv")) or sorted(folder.glob("*/results.csv"))
    if not tables:
        raise UsageError(
            f"{folder} holds neither runs nor a results.csv. Give the --out folder of "
            "`transferbench run`, or benchmarks/results."
        )
    for table in tables:
        inputs.results += read_csv(table)
        if (path := table.with_name("tasks.json")).exists():
            inputs.task_ids |= read_json(path).get("task_ids", {})
        if (path := table.with_name("claims.yaml")).exists():
            try:
                inputs.claims += [Claim(**own) for own in yaml.safe_load(path.read_bytes())]
            except (yaml.YAMLError, TypeError):
                fields = ", ".join(Claim._fields)
                raise UsageError(f"{path} must be a list of entries with {fields}.") from None


def read_csv(path: Path) -> list[Result]:
    runs: dict[tuple[str, ...], Result] = {}
    for number, row in _rows(path):
        try:
            if (key := tuple(row[name] for name in RUN_COLUMNS)) not in runs:
                config: dict[str, Any] = {name: from_text(row[name]) for name in RUN_COLUMNS}
                config |= {name: int(row[name]) for name in ("budget", "seed")}
                error = None if row["status"] == DONE else "only its status was published"
                runs[key] = Result(None, config, FAILED if error else DONE, error, [])
            if row["metric"]:
                names = {name: from_text(row[name]) for name in ("split", "metric")}
                if not math.isfinite(value := float(row["value"].replace(",", "."))):
                    raise ValueError(f"the value is {value}")
                runs[key].records.append({"step": int(row["step"]), **names, "value": value})
        except ValueError as error:
            raise UsageError(f"{path}, line {number}: {error}.") from None
    return list(runs.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Also as a spreadsheet saves them: with another separator, or a title above the header."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it with that encoding.") from None
    start = next((n for n, line in enumerate(lines) if "config_id" in line.lower()), 0)
    separator = max(",;\t", key="".join(lines[start : start + 1]).count)
    reader = csv.reader(lines[start:], delimiter=separator)
    header = [name.strip().lower() for name in next(reader, [])]
    if missing := [name for name in COLUMNS if name not in header]:
        raise UsageError(f"{path} is not transferbench's: it has no column {missing[0]!r}.")
    for cells in reader:
        if any(cells):
            if len(cells) != len(header):
                raise UsageError(
                    f"{path}, line {start + reader.line_num}: it is cut short or ragged."
                )
            yield start + reader.line_num, dict(zip(header, cells, strict=True))


def _described(results: list[Result], registry: Registry) -> list[Result]:
    """Gives published rows what a report needs, and each method one place, and so one colour."""
    methods: dict[str, list[str]] = {}
    variants: dict[tuple[str, str], int] = {}
    described = []
    for result in sorted(results, key=lambda own: own.config["method"]):
        config, shelf = result.config, registry.shelf(result.config["suite"])
        suite, experiment = (
            registry.suites.get(config["suite"]),
            shelf.experiments.get(config["experiment"]),
        )
        names = methods.setdefault(config["suite"], list(shelf.methods))
        if config["method"] not in names:
            names.append(config["method"])
        listed = list(experiment.variants) if experiment else []
        variant = config["variant"]
        later = len(listed) + variants.setdefault((config["experiment"], variant), len(variants))
        report = {
            "summary": experiment.summary if experiment else "",
            "step_unit": suite.step_unit if suite else "steps",
            "metrics": suite.metrics if suite else [row["metric"] for row in result.records[:1]],
            "departures": {},
            **config.get("report", {}),
            "position": (
                names.index(config["method"]),
                listed.index(variant) if variant in listed else later,
            ),
        }
        described.append(replace(result, config={**config, "report": report}))
    return described

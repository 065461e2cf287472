"""What tuning leaves for the user: `trials.csv`, `best.yaml` and a table in the terminal."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console
from rich.table import Table

from transferbench.planning.request import Request
from transferbench.report.results import as_text
from transferbench.storage.files import FORMAT_VERSION, replacing, write_text
from transferbench.tuning.search import Trial

Trials = Mapping[str, Sequence[Trial]]
"""Each method's trials. The first has the settings that the method had before."""

# The options that say what was tuned. Seeds, folders and machines are for each run to choose.
_KEPT_OPTIONS = ("suite", "experiment", "preset", "methods", "steps", "evaluations", "data_dir")


def best(trials: Sequence[Trial]) -> Trial:
    """Of equal scores the earliest wins, so a method keeps its settings unless others beat them."""
    return max(trials, key=lambda trial: trial.score)


def write_trials(path: Path, trials: Trials) -> None:
    names = dict.fromkeys(name for tried in trials.values() for name in tried[0].settings)
    columns = ("method", "trial", "split", "metric", "value", "error")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*columns, *names])
        for method, tried in trials.items():
            for number, trial in enumerate(tried):
                cells = (method, number, trial.split, trial.metric, trial.value, trial.error)
                writer.writerow(map(as_text, (*cells, *map(trial.settings.get, names))))


def best_settings(trials: Trials) -> dict[str, Any]:
    """Each method's, as `METHOD.KEY`."""
    return {
        f"{method}.{name}": value
        for method, tried in trials.items()
        for name, value in best(tried).settings.items()
    }


def write_best(path: Path, request: Request, found: Mapping[str, Any], trial_count: int) -> None:
    """A request for a track names no suite, and no preset unless it is `smoke`."""
    kept = _KEPT_OPTIONS if request.suite else request.chosen(_KEPT_OPTIONS)
    values: dict[str, Any] = {name: getattr(request, name) for name in kept}
    values = {name: value for name, value in values.items() if value is not None}
    if request.precision != "auto":
        values["precision"] = request.precision
    values |= request.overrides
    if request.grid:
        values["grid"] = request.grid
    values |= found
    heading = f"# Format {FORMAT_VERSION}. Each method's best of {trial_count} trials.\n"
    plain = json.loads(json.dumps(values))  # Safe YAML has lists, and no tuples.
    write_text(path, heading + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))


def print_best(trials: Trials) -> None:
    table = Table("method", "trials", "failed", "score", "before", "best", "settings", box=None)
    for method, tried in trials.items():
        first, chosen = tried[0], best(tried)
        table.add_row(
            method,
            str(len(tried)),
            str(sum(trial.error is not None for trial in tried)),
            f"{chosen.split} {chosen.metric}",
            *("failed" if trial.error else f"{trial.value:.4g}" for trial in (first, chosen)),
            " ".join(f"{name}={value}" for name, value in chosen.settings.items()),
        )
    Console(markup=False, highlight=False, emoji=False).print(table)

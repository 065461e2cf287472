"""Groups results for display. Only runs that differ in nothing but their seed are averaged."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from transferbench.report.results import Column, Result
from transferbench.report.statistics import CONFIDENCE, FEWEST_SEEDS, Estimate, estimate
from transferbench.storage.store import DONE

INTERVAL_NOTE = (
    f"Mean over seeds ± its {CONFIDENCE:.0%} Student interval. "
    f"Fewer than {FEWEST_SEEDS} seeds are too few for an interval."
)
MOST_SERIES_DRAWN = 40
"""A larger section has no figures, and the terminal shows only this many of its rows."""
MAIN_SPLITS = ("source", "shifted", "all")
_LONGEST_VALUE = 60


class Series:
    """The seeds of one configuration."""

    def __init__(self, name: str, results: list[Result]) -> None:
        self.name = name
        self.results = results
        self.config = results[0].config
        self.done = [result for result in results if result.status == DONE]
        self.failed = [result for result in results if result.status != DONE]
        self.folders = [result.folder for result in self.done if result.folder]
        values: dict[Column, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for result in self.done:
            for row in result.records:
                values[row["metric"], row["split"]][row["step"]].append(row["value"])
        self._values = dict(values)

    @property
    def columns(self) -> list[Column]:
        return list(self._values)

    @property
    def seeds(self) -> str:
        return f"{len(self.done)}" + (f" (+{len(self.failed)} failed)" if self.failed else "")

    @property
    def is_published(self) -> bool:
        return all(result.origin.is_published for result in self.results)

    def curve(self, column: Column) -> dict[int, Estimate]:
        """Estimates at the steps where every seed was evaluated."""
        by_step = sorted(self._values.get(column, {}).items())
        curve = {
            step: estimate(values) for step, values in by_step if len(values) == len(self.done)
        }
        if by_step and by_step[-1][0] not in curve:
            curve[by_step[-1][0]] = estimate(self.final_values(column))
        return curve

    def finals(self, column: Column) -> dict[int, float]:
        """Each seed's value at its greatest step."""
        scored = (result for result in self.done if column in result.finals)
        return {result.config["seed"]: result.finals[column] for result in scored}

    def final_values(self, column: Column) -> list[float]:
        return list(self.finals(column).values())

    def cell(self, column: Column) -> str:
        values = self.final_values(column)
        return format_estimate(estimate(values)) if values else "-"

    def mean_cost(self, metric: str) -> str:
        values = self.final_values((metric, "all"))
        if not values:
            return "-"
        return f"{estimate(values).mean:,.{1 if metric.endswith('seconds') else 0}f}"


@dataclass(frozen=True)
class Section:
    """One experiment at one preset, budget and model, in which one variant is one task."""

    series: list[Series]

    @property
    def results(self) -> list[Result]:
        return [result for series in self.series for result in series.results]

    @property
    def config(self) -> dict[str, Any]:
        return self.series[0].config

    @property
    def title(self) -> str:
        config = self.config
        budget = f"{config['budget']:,} {config['report']['step_unit']}"
        task = self.series[0].results[0].task_label
        details = ", ".join(filter(None, (config["preset"], budget, config["model"], task)))
        return f"{config['suite']} / {config['experiment']} ({details})"

    @cached_property
    def columns(self) -> list[Column]:
        """The suite's metrics on every split that has them, main splits first."""
        present = dict.fromkeys(column for series in self.series for column in series.columns)
        splits = dict.fromkeys([*MAIN_SPLITS, *(split for _, split in present)])
        metrics = self.config["report"]["metrics"]
        return [(m, split) for m in metrics for split in splits if (m, split) in present]

    @cached_property
    def main_columns(self) -> list[Column]:
        """The first metric on the main splits."""
        columns = self.columns
        main = [c for c in columns if c[0] == columns[0][0] and c[1] in MAIN_SPLITS]
        return main or columns[: len(MAIN_SPLITS)]

    @property
    def failures(self) -> list[tuple[str, Result]]:
        return [
            (f"{series.name}, seed {result.config['seed']}", result)
            for series in self.series
            for result in series.failed
        ]

    @property
    def departures(self) -> list[tuple[str, str, str, str]]:
        """Each setting that differs from `paper`: its name, both values, and where."""
        owners: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for series in self.series:
            for key, (here, paper) in series.config["report"]["departures"].items():
                owners[key, shorten(here), shorten(paper)].append(series.name)
        return [
            (*departure, "all" if len(names) == len(self.series) else shorten(", ".join(names)))
            for departure, names in owners.items()
        ]


def summarise(results: list[Result]) -> list[Section]:
    groups: dict[tuple[Any, ...], dict[tuple[str, str], list[Result]]] = defaultdict(dict)
    for result in results:
        config = result.config
        key = tuple(config[name] for name in ("suite", "experiment", "preset", "budget", "model"))
        name = " ".join(filter(None, (config["method"], config["variant"])))
        if result.is_repeat:
            name += f" (repeated in {result.origin.name})"
        groups[*key, result.task_label].setdefault((name, config["config_id"]), []).append(result)
    sections = []
    for group in groups.values():
        uses = Counter(name for name, _ in group)
        series = [
            Series(name if uses[name] == 1 else f"{name} ({config_id})", seeds)
            for (name, config_id), seeds in group.items()
        ]
        sections.append(Section(series))
    return sections


def format_estimate(value: Estimate) -> str:
    size, spread = abs(value.mean), value.margin or 0
    # One decimal would hide the differences between precise small scores, such as bits a byte.
    digits = 3 if size + spread < 2 or (size < 10 and spread < 0.05) else 1
    margin = "" if value.margin is None else f" ± {value.margin:.{digits}f}"
    return f"{value.mean:.{digits}f}{margin}"


def shorten(value: Any, longest: int = _LONGEST_VALUE) -> str:
    text = str(value)
    return text if len(text) <= longest else f"{text[:longest]}…"


def short_model(model: str) -> str:
    """Without its owner or folder. `google/bert_uncased_L-2_H-128_A-2` becomes `bert-L2-H128`."""
    name = PurePath(model).name or model
    return re.sub(r"_uncased_L-(\d+)_H-(\d+)_A-\d+$", r"-L\1-H\2", name)

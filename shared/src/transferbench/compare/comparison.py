"""Puts results on their tasks' scales, and decides what may be set beside what."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from transferbench.compare import aggregates
from transferbench.compare.aggregates import Array, Interval
from transferbench.compare.inputs import Inputs
from transferbench.registry import Entry, Registry, Scale
from transferbench.report.summary import Series, summarise


class Pool(NamedTuple):
    """Only tasks within one pool are ever aggregated."""

    suite: str
    preset: str
    model: str

    def __str__(self) -> str:
        return f"{self.suite} ({', '.join(filter(None, self[1:]))})"


class Arena(NamedTuple):
    """Where methods meet on equal terms. `task_id` is empty if it is not known."""

    pool: Pool
    experiment: str
    variant: str
    budget: int
    task_id: str

    @property
    def name(self) -> str:
        return f"{self.experiment} {self.variant}".strip()


@dataclass(frozen=True, eq=False)
class Contender:
    """One configuration's seeds, with their scores from 0 (low reference) to 1 (high)."""

    series: Series
    arena: Arena
    scale: Scale
    source: Array
    shifted: Array

    @property
    def method(self) -> str:
        return self.series.config["method"]

    def cost(self, metric: str) -> float | None:
        values = self.series.final_values((metric, "all"))
        return float(np.mean(values)) if values else None


@dataclass(frozen=True)
class Standing:
    """A method over the tasks of a pool that it shares with the baseline."""

    pool: Pool
    pairs: list[tuple[Contender, Contender]]

    @property
    def method(self) -> str:
        return self.pairs[0][0].method

    @property
    def is_baseline(self) -> bool:
        return self.pairs[0][0] is self.pairs[0][1]

    @property
    def strata(self) -> list[Array]:
        return [own.shifted for own, _ in self.pairs]

    @cached_property
    def score(self) -> Interval:
        return aggregates.interquartile_mean(self.strata)

    @cached_property
    def gain(self) -> Interval:
        return aggregates.gain(self.strata, [base.shifted for _, base in self.pairs])

    @cached_property
    def improvement(self) -> Interval:
        baseline = [base.shifted for _, base in self.pairs]
        return aggregates.probability_of_improvement(self.strata, baseline)

    def relative_cost(self, metric: str) -> float | None:
        """The geometric mean, over the tasks, of its cost over the baseline's."""
        costs = [(own.cost(metric) or 0, base.cost(metric) or 0) for own, base in self.pairs]
        if not np.all(costs):
            return None
        return float(np.exp(np.mean([np.log(own / base) for own, base in costs])))


class Comparison:
    def __init__(self, inputs: Inputs, registry: Registry) -> None:
        self.registry, self.claims = registry, inputs.claims
        self.notes = list(inputs.notes)
        self.sections = summarise(inputs.results)
        self.contenders = [
            contender
            for section in self.sections
            for series in section.series
            if (contender := self._scaled(series, inputs.task_ids))
        ]
        self._arenas: dict[Arena, list[Contender]] = defaultdict(list)
        for contender in self.contenders:
            self._arenas[contender.arena].append(contender)
        self.standings = self._standings()
        self.notes = list(dict.fromkeys(self.notes))

    def entry(self, suite: str, method: str) -> Entry:
        return self.registry.shelf(suite).methods.get(method, Entry("", ""))

    def baseline_name(self, suite: str) -> str:
        """A suite's first method is the one that does not adapt."""
        return next(iter(self.registry.shelf(suite).methods), "")

    def baseline(self, contender: Contender) -> Contender | None:
        """In its own arena or, if its variant changed only the method, under default settings."""
        arena, name = contender.arena, self.baseline_name(contender.arena.pool.suite)
        for place in (arena, arena._replace(variant="")) if arena.task_id else (arena,):
            if found := [own for own in self._arenas.get(place, ()) if own.method == name]:
                return found[0] if len(found) == 1 else None
        return None

    @property
    def headlines(self) -> list[str]:
        """A sentence for each pool."""
        lines = []
        for pool, standings in self.standings.items():
            adapting = [own for own in standings if not own.is_baseline]
            outcomes: dict[str, list[str]] = defaultdict(list)
            for own in adapting:
                outcomes[_outcome(own.gain)].append(f"{own.method} ({own.gain.value:+.2f})")
            if outcomes:
                found = "; ".join(f"{key}: {', '.join(own)}" for key, own in outcomes.items())
                lines.append(f"{pool}, against {self.baseline_name(pool.suite)}. {found}.")
        return lines

    def _scaled(self, series: Series, task_ids: dict[str, str]) -> Contender | None:
        config = series.config
        if series.failed:
            self.notes.append(
                f"{config['experiment']} {series.name}: {len(series.failed)} seed(s) failed, and "
                "its scores are those of the others."
            )
        task = self.registry.shelf(config["suite"]).tasks.get(config["task"])
        for scale in task.scales if task else ():
            values = [series.final_values((scale.metric, own)) for own in ("source", "shifted")]
            if all(values):
                pool = Pool(config["suite"], config["preset"], config["model"])
                place = config["experiment"], config["variant"], config["budget"]
                arena = Arena(pool, *place, task_ids.get(config["config_id"], ""))
                source, shifted = (
                    (np.array(v) - scale.low) / (scale.high - scale.low) for v in values
                )
                return Contender(series, arena, scale, source, shifted)
        if series.done:
            self.notes.append(
                f"{config['experiment']} is not on the common scale: no installed task declares "
                "reference scores for what it reports."
            )
        return None

    def _standings(self) -> dict[Pool, list[Standing]]:
        pairs: dict[Pool, dict[str, list[tuple[Contender, Contender]]]] = defaultdict(dict)
        uses = Counter((own.arena.pool, own.arena.name, own.method) for own in self.contenders)
        for own in sorted(self.contenders, key=lambda own: own.series.config["report"]["position"]):
            pool, name, base = own.arena.pool, own.arena.name, self.baseline(own)
            if uses[pool, name, own.method] > 1:
                self.notes.append(
                    f"{pool} {name}: {own.method} was run with several budgets, settings or data. "
                    "Each is listed, and none is aggregated."
                )
            elif base is None:
                self.notes.append(
                    f"{pool} {name}: without one run of {self.baseline_name(pool.suite)} on the "
                    "same budget and data, there is no gain to aggregate."
                )
            elif base.arena == own.arena:
                pairs[pool].setdefault(own.method, []).append((own, base))
        suites = [*self.registry.suites, *(pool.suite for pool in pairs)]
        return {
            pool: [Standing(pool, own) for own in pairs[pool].values()]
            for pool in sorted(pairs, key=lambda pool: (suites.index(pool.suite), pool))
        }


def _outcome(gain: Interval) -> str:
    if gain.low is None or gain.high is None:
        return "Too few seeds to tell"
    return "Better" if gain.low > 0 else "Worse" if gain.high < 0 else "No clear difference"

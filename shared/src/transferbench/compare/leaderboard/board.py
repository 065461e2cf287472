"""A leaderboard as data: who is ranked among whom, and what each gains over its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from transferbench.compare.contenders import Contender
from transferbench.compare.differences import Finding, judge_together
from transferbench.compare.rankings import Contest, Ranking
from transferbench.registry import Entry, Registry
from transferbench.report.statistics import Estimate, estimate


@dataclass(frozen=True, eq=False)
class Entrant:
    """A method with one choice of settings. `cells` has `None` for a task that it lacks."""

    name: str
    entry: Entry
    cells: tuple[Contender | None, ...]

    @cached_property
    def contenders(self) -> tuple[Contender, ...]:
        return tuple(filter(None, self.cells))

    @property
    def method(self) -> str:
        return self.contenders[0].method

    @property
    def is_complete(self) -> bool:
        return all(self.cells)

    @property
    def is_yours(self) -> bool:
        return not all(contender.is_published for contender in self.contenders)

    @property
    def is_told(self) -> bool:
        return "the true context" in self.entry.sees

    @property
    def is_off(self) -> bool:
        return all(contender.is_off for contender in self.contenders)

    @cached_property
    def score(self) -> Estimate:
        """The mean over the tasks, of which each seed is one observation.

        Where nothing is trained, seeds hardly differ, so an interval over them would mislead.
        """
        samples = [contender.shifted for contender in self.contenders]
        seeds = samples[0].scores.keys()
        is_trained = all(contender.testbed.budget for contender in self.contenders)
        if is_trained and all(s.scores.keys() == seeds and not s.failed for s in samples):
            return estimate([fmean(sample.scores[seed] for sample in samples) for seed in seeds])
        return Estimate(fmean(sample.mean for sample in samples), None)

    def cost(self, metric: str) -> float | None:
        """Of one seed on all the tasks. Nothing, unless every task recorded it."""
        costs = [cell.cost(metric) if cell else None for cell in self.cells]
        return None if None in costs else sum(filter(None, costs))

    def against(self, other: "Entrant") -> Contest:
        return Contest(self.contenders, other.contenders)


class Division(NamedTuple):
    """Entrants that are ranked among each other, the best first. `sight` is what they may see."""

    sight: str
    entrants: list[Entrant]

    def place(self, entrant: Entrant) -> int:
        """Equal scores share a place."""
        return 1 + sum(other.score.mean > entrant.score.mean for other in self.entrants)


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    """`gains` has each complete entrant against its baseline, over all the `tasks`.

    `references` and `incomplete` are shown and not ranked. Each pair of `headroom` is a told
    entrant and an unaware one.
    """

    title: str
    tasks: Sequence[str]
    divisions: Sequence[Division]
    baselines: Mapping[Entrant, Entrant]
    gains: Mapping[Entrant, Finding]
    summary: str = ""
    group: str = ""
    references: Sequence[Entrant] = ()
    incomplete: Sequence[Entrant] = ()
    headroom: Sequence[tuple[Entrant, Entrant]] = ()
    notes: Sequence[str] = ()

    @property
    def ranked(self) -> list[Entrant]:
        return [entrant for division in self.divisions for entrant in division.entrants]

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.ranked, *self.references, *self.incomplete]

    @property
    def has_yours(self) -> bool:
        return any(entrant.is_yours for entrant in self.entrants)

    @property
    def has_published(self) -> bool:
        return not all(entrant.is_yours for entrant in self.entrants)

    def column(self, place: int) -> list[Contender]:
        return [cell for entrant in self.entrants if (cell := entrant.cells[place])]

    def verdict(self, entrant: Entrant) -> str:
        if finding := self.gains.get(entrant):
            return entrant.against(self.baselines[entrant]).verdict(finding)
        return "baseline" if self.baselines.get(entrant) is entrant else ""

    def duels(self) -> dict[tuple[Entrant, Entrant], Finding]:
        """Each of the user's entrants against every other ranked one, all corrected together."""
        contests: dict[tuple[Entrant, Entrant], Contest] = {}
        for yours in (entrant for entrant in self.ranked if entrant.is_yours):
            for other in self.ranked:
                if other is not yours and (other, yours) not in contests:
                    contests[yours, other] = yours.against(other)
        judged = judge_together([(each.difference, each.margin) for each in contests.values()])
        return dict(zip(contests, judged, strict=True))


def ranking_board(
    title: str, ranking: Ranking, findings: Mapping[Contest, Finding], registry: Registry
) -> Leaderboard:
    """A ranking outside the tracks, with the places and verdicts of `aggregates.csv`."""
    entrants = {
        contest: Entrant(name, contest.contenders[0].entry(registry), contest.contenders)
        for name, contest in ranking.entrants.items()
    }
    baseline = next(entrant for contest, entrant in entrants.items() if contest.is_baseline)
    return Leaderboard(
        title=title,
        tasks=ranking.tasks,
        divisions=[Division("", list(entrants.values()))],
        baselines=dict.fromkeys(entrants.values(), baseline),
        gains={entrants[contest]: findings[contest] for contest in ranking.challengers.values()},
    )

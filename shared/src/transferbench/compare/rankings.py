"""Ranks methods, only ever on tasks that they all ran. No choice here looks at who won."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from transferbench.compare.contenders import Contender, Pool, Testbed, distinct
from transferbench.compare.differences import Difference, Finding, mean_difference

_MOST_TASKS_NAMED = 2

Entries = Mapping[Testbed, Contender]
"""What one entrant has on each testbed."""


@dataclass(frozen=True)
class Contest:
    """A method against its baseline, on one task or several. The two lists are in step."""

    contenders: tuple[Contender, ...]
    baselines: tuple[Contender, ...]

    @property
    def pool(self) -> Pool:
        return self.contenders[0].testbed.pool

    @property
    def method(self) -> str:
        return self.contenders[0].method

    @property
    def is_baseline(self) -> bool:
        return self.contenders == self.baselines

    @property
    def outcome(self) -> Hashable:
        return tuple(contender.outcome for contender in (*self.contenders, *self.baselines))

    @property
    def score(self) -> float:
        """The mean over the tasks, each of which weighs the same."""
        return float(np.mean([contender.shifted.mean for contender in self.contenders]))

    @property
    def difference(self) -> Difference:
        pairs = list(zip(self.contenders, self.baselines, strict=True))
        difference = mean_difference([(ours.shifted, theirs.shifted) for ours, theirs in pairs])
        # Both errors are of gains over one unadapted model, so their sum bounds the difference's.
        errors = (ours.example_error + theirs.example_error for ours, theirs in pairs)
        return difference.over_examples(*errors)

    @property
    def margin(self) -> float | None:
        margins = [contender.testbed.margin or 0 for contender in self.contenders]
        return float(np.mean(margins)) if all(margins) else None

    def verdict(self, finding: Finding) -> str:
        """A method that adapted on no task is "off", since "equivalent" would read as a finding."""
        is_off = all(contender.is_off for contender in self.contenders)
        return "off" if is_off and finding.verdict == "equivalent" else finding.verdict

    def relative_cost(self, metric: str) -> float | None:
        """The geometric mean, over the tasks, of its cost over the baseline's.

        Nothing, if the two ran on different kinds of device, since the ratio would be the devices'.
        """
        sides = self.contenders, self.baselines
        devices = ({ours.device, theirs.device} for ours, theirs in zip(*sides, strict=True))
        if any(len(kinds - {""}) > 1 for kinds in devices):
            return None
        costs = np.array([[contender.cost(metric) or 0 for contender in side] for side in sides])
        return float(np.exp(np.log(costs[0] / costs[1]).mean())) if np.all(costs > 0) else None


class Ranking(NamedTuple):
    """Entrants by name, the best first, on the same tasks. The baseline is among them."""

    baselines: tuple[Contender, ...]
    entrants: dict[str, Contest]

    @property
    def pool(self) -> Pool:
        return self.baselines[0].testbed.pool

    @property
    def against(self) -> str:
        return self.baselines[0].method

    @property
    def challengers(self) -> dict[str, Contest]:
        return {name: entry for name, entry in self.entrants.items() if not entry.is_baseline}

    @property
    def tasks(self) -> list[str]:
        return [baseline.task_name for baseline in self.baselines]

    @property
    def title(self) -> str:
        return f"{self.pool} on {', '.join(self.tasks)}"

    @property
    def short_title(self) -> str:
        is_few = len(self.tasks) <= _MOST_TASKS_NAMED
        tasks = " and ".join(self.tasks) if is_few else f"{len(self.tasks)} tasks"
        return f"{self.pool} on {tasks}"

    def place(self, name: str) -> int:
        """Equal scores share a place."""
        score = self.entrants[name].score
        return 1 + sum(entrant.score > score for entrant in self.entrants.values())


def reference(baselines: list[Contender], experiments: list[str]) -> Contender | None:
    """Which of a testbed's `baselines` all are ranked against, unless a grid leaves that open.

    `experiments` are the suite's, in the order in which it lists them.
    """

    def precedence(baseline: Contender) -> tuple[Any, ...]:
        name = baseline.experiment
        listed = experiments.index(name) if name in experiments else len(experiments)
        return baseline.is_repeat, len(baseline.variant), min(baseline.origins), listed, name

    best = min(map(precedence, baselines))
    first, *others = distinct(baseline for baseline in baselines if precedence(baseline) == best)
    return None if others else first


def rank(references: Entries, contenders: Mapping[Testbed, list[Contender]]) -> list[Ranking]:
    """One pool's rankings: for each set of tasks that a method ran, of all that ran those."""
    entrants: dict[str, dict[Testbed, Contender]] = defaultdict(dict)
    for testbed, baseline in references.items():
        for name, contender in _named(contenders[testbed], baseline).items():
            entrants[name][testbed] = contender
    task_sets = {
        _each_task_once(entries, references): None
        for entries in entrants.values()
        if any(entries[testbed] is not references[testbed] for testbed in entries)
    }
    rankings: dict[tuple[Contender, ...], Ranking] = {}
    for testbeds in task_sets:
        baselines = tuple(references[testbed] for testbed in testbeds)
        contests: dict[Hashable, tuple[str, Contest]] = {}
        for name, entries in entrants.items():
            if entries.keys() >= set(testbeds):
                contest = Contest(tuple(entries[testbed] for testbed in testbeds), baselines)
                contests.setdefault(contest.outcome, (name, contest))
        if len(contests) > 1:
            ordered = sorted(contests.values(), key=lambda entrant: -entrant[1].score)
            rankings[baselines] = Ranking(baselines, dict(ordered))
    return sorted(rankings.values(), key=lambda ranking: -len(ranking.baselines))


def _each_task_once(entries: Entries, references: Entries) -> tuple[Testbed, ...]:
    """Of one task's budgets the greatest, and of tasks that gave the very same scores the first."""
    greatest: dict[str, Testbed] = {}
    for testbed in sorted(entries, key=lambda testbed: testbed.budget):
        greatest[testbed.task_id] = testbed
    first: dict[Hashable, Testbed] = {}
    for testbed in (t for t in references if greatest.get(t.task_id) == t):
        first.setdefault((entries[testbed].outcome, references[testbed].outcome), testbed)
    return tuple(first.values())


def _named(contenders: Iterable[Contender], baseline: Contender) -> dict[str, Contender]:
    """Names that say how each differs from `baseline`, so that they agree from task to task."""

    def remoteness(contender: Contender) -> tuple[Any, ...]:
        elsewhere = contender.experiment != baseline.experiment
        return contender is not baseline, contender.is_repeat, elsewhere, min(contender.origins)

    namesakes: dict[str, list[Contender]] = defaultdict(list)
    for contender in sorted(contenders, key=remoteness):
        words = (word for word in contender.variant if word not in baseline.variant)
        namesakes[" ".join([contender.method, *words])].append(contender)
    named = {}
    for name, group in namesakes.items():
        group = distinct(group)
        details = [_detail(contender, group[0]) for contender in group]
        for contender, detail in zip(group, details, strict=True):
            if details.count(detail) > 1 and contender is not baseline:
                detail = f"{detail} {contender.series.config['config_id']}".strip()
            named[f"{name} ({detail})" if detail else name] = contender
    return named


def _detail(contender: Contender, first: Contender) -> str:
    """What tells `contender` from the `first` of its name."""
    folder = min(contender.origins).name
    if contender.is_repeat:
        return f"repeated in {folder}"
    if contender.experiment != first.experiment:
        return contender.experiment
    return "" if contender.origins & first.origins else f"in {folder}"

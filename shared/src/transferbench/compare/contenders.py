"""Puts results on their tasks' scales, and says which may be set beside which."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from transferbench.compare.differences import Sample, standard_error
from transferbench.registry import Entry, Registry, Scale, Sight
from transferbench.report.results import Origin
from transferbench.report.summary import Series
from transferbench.tracks import Track


class Pool(NamedTuple):
    """Only tasks within one pool are ever aggregated, and its verdicts are corrected together."""

    suite: str
    preset: str
    model: str

    def __str__(self) -> str:
        return f"{self.suite} ({', '.join(filter(None, self[1:]))})"


class Testbed(NamedTuple):
    """Where methods meet on equal terms, whichever experiments and folders they ran in."""

    pool: Pool
    task_id: str
    budget: int
    scale: Scale

    @property
    def span(self) -> float:
        """How many of the metric's units make 1 on the common scale."""
        return abs(self.scale.high - self.scale.low)

    @property
    def margin(self) -> float | None:
        """The task's, on the common scale."""
        return self.scale.margin and self.scale.margin / self.span


@dataclass(frozen=True, eq=False)
class Contender:
    """One configuration's seeds, with their scores from 0 (low reference) to 1 (high)."""

    series: Series
    testbed: Testbed

    @classmethod
    def of(cls, series: Series, registry: Registry) -> "Contender | None":
        """Nothing, if the task declares no scale for a metric that `shifted` has."""
        config = series.config
        task = registry.shelf(config["suite"]).tasks.get(config["task"])
        for scale in task.scales if task else ():
            if series.finals((scale.metric, "shifted")):
                pool = Pool(config["suite"], config["preset"], config["model"])
                names = "/".join(config[name] for name in ("task", "experiment", "variant"))
                task_id = series.results[0].task_id or names
                return cls(series, Testbed(pool, task_id, config["budget"], scale))
        return None

    @property
    def method(self) -> str:
        return self.series.config["method"]

    @property
    def experiment(self) -> str:
        return self.series.config["experiment"]

    @property
    def variant(self) -> list[str]:
        """Its words, such as `distractors=100` and `lr=0.1`."""
        return self.series.config["variant"].split()

    @property
    def task_label(self) -> str:
        return self.series.results[0].task_label

    @property
    def task_name(self) -> str:
        return " ".join(filter(None, [self.experiment, *self.variant, self.task_label]))

    @property
    def is_repeat(self) -> bool:
        return self.series.results[0].is_repeat

    @property
    def is_published(self) -> bool:
        return self.series.is_published

    @cached_property
    def origins(self) -> set[Origin]:
        return {result.origin for result in self.series.results}

    @cached_property
    def shifted(self) -> Sample:
        return self._scaled("shifted")

    @cached_property
    def source(self) -> Sample:
        """It has no scores where a model was given without its training data."""
        return self._scaled("source")

    @cached_property
    def outcome(self) -> Hashable:
        """Equal for runs of a method whose settings differ only in ways that had no effect."""
        scores = (frozenset(sample.scores.items()) for sample in (self.source, self.shifted))
        return self.series.config["task"], self.method, self.shifted.failed, *scores

    @cached_property
    def example_error(self) -> float:
        """The standard error over test examples of its gain, if it only adapts a given model.

        Its seeds then do no more than reorder the examples, and say little about chance.
        """
        low, high = self.final("gain_low"), self.final("gain_high")
        if self.testbed.budget or low is None or high is None:
            return 0.0
        return standard_error(low, high) / self.testbed.span

    @property
    def episodes(self) -> list[float]:
        """The mean score in each episode of a trial. The task's own metric is the last's."""
        metric = self.testbed.scale.metric
        earlier = (self.final(f"{metric}_episode_{number}") for number in count(1))
        scores = *takewhile(lambda score: score is not None, earlier), self.final(metric)
        return [score for score in scores if score is not None]

    def final(self, metric: str, split: str = "shifted") -> float | None:
        """The mean over seeds, in the metric's own units."""
        values = self.series.final_values((metric, split))
        return float(np.mean(values)) if values else None

    @property
    def is_off(self) -> bool:
        """It adapted to no example, so its score is no evidence that adapting is harmless."""
        return self.final("adapted_share") == 0

    @property
    def device(self) -> str:
        """Its kind, such as `cpu`. Empty for rows that came without their identities."""
        identity = self.series.results[0].identity
        return identity.device if identity else ""

    def cost(self, metric: str) -> float | None:
        """Nothing, unless every seed recorded it."""
        is_whole = len(self.series.finals((metric, "all"))) == len(self.series.done)
        return self.final(metric, "all") if is_whole else None

    def entry(self, registry: Registry) -> Entry:
        """What its method declares. A control method that omits `sees` shows it by its class."""
        entry = registry.shelf(self.testbed.pool.suite).methods.get(self.method, Entry("", ""))
        if entry.sees or not entry.target:
            return entry
        from transferbench.control import ControlMethod, Need  # It loads Gymnasium.

        if not issubclass(method := entry.load(), ControlMethod):
            return entry
        sight: Sight = "its history" if Need.MEMORY in method.needs else "nothing"
        return replace(entry, sees=("the true context" if Need.CONTEXT in method.needs else sight,))

    def _scaled(self, split: str) -> Sample:
        scale = self.testbed.scale
        sample = Sample(self.series.finals((scale.metric, split)), len(self.series.failed))
        return sample.scaled(scale.low, scale.high - scale.low)


def learner_baselines(track: Track, entries: Mapping[str, Entry]) -> dict[str, str]:
    """For each learner, the method among `entries` that its gains are taken against.

    That is the unaware side of its headroom, or else its first method that does not adapt.
    """
    unaware = (pair.unaware for pair in track.headroom if pair.unaware in entries)
    fixed = (name for name in (*track.methods, *sorted(entries)) if name in entries)
    names = [*unaware, *(name for name in fixed if entries[name].mechanism == "none")]
    return {entries[name].learner: name for name in reversed(names)}


def distinct(contenders: Iterable[Contender]) -> list[Contender]:
    """The first of each set that has one outcome."""
    first: dict[Hashable, Contender] = {}
    for contender in contenders:
        first.setdefault(contender.outcome, contender)
    return list(first.values())


def closest_baselines(contender: Contender, baselines: list[Contender]) -> list[Contender]:
    """Of the `baselines` on its testbed, those that were run most as it was. Usually one."""

    def closeness(baseline: Contender) -> tuple[int, ...]:
        words = set(baseline.variant)
        return (
            baseline.experiment == contender.experiment,
            words <= set(contender.variant),
            len(words & set(contender.variant)),
            bool(baseline.origins & contender.origins),
            not baseline.is_repeat,
        )

    best = max(map(closeness, baselines), default=None)
    return distinct(baseline for baseline in baselines if closeness(baseline) == best)

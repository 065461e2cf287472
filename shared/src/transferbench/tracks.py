"""A track is a fixed list of tasks, budgets and seeds, on which every method can be ranked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One variant of an experiment, at its `standard` preset and under `settings`.

    A key of `settings` that is not the task's applies to each method that has such a setting.
    A method may spend fewer than `steps`, by its `METHOD.steps`, and never more. The stages of
    one `group` have a leaderboard of their own, for a track in which no method suits every task.
    `tune` does not search the keys in `unsearched`, which is for settings that the task decides.
    """

    suite: str
    experiment: str
    steps: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    group: str = ""
    unsearched: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Headroom:
    """Two methods on one learner. What `told` scores above `unaware` is there to be won.

    A leaderboard also takes `unaware` as the baseline of that learner's other methods.
    """

    told: str
    unaware: str


@dataclass(frozen=True, kw_only=True)
class Track:
    """Any change to its tasks, budgets or seeds makes a new `version`, with rows of its own.

    `methods` are those that run when the user names none. No two `stages` have one experiment.
    `tuned` holds what `tune --track` found for them, under keys `EXPERIMENT/METHOD.KEY`, with
    `trials` trials for each method on each task. With 0, `tune` refuses the track, as it must if
    the tasks have no split but the one that is ranked.
    """

    name: str
    version: int
    summary: str
    seeds: int
    stages: tuple[Stage, ...]
    methods: tuple[str, ...]
    headroom: tuple[Headroom, ...] = ()
    trials: int = 8
    tuned: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """What its runs have in the column `preset`."""
        return f"{self.name}-v{self.version}"

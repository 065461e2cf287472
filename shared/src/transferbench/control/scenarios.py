"""A scenario is a batch of test trials, and the way that their results become scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.random import Generator

from transferbench import plots
from transferbench.control.simulator import Array
from transferbench.interfaces import Scores

if TYPE_CHECKING:
    from transferbench.control.task import ControlTask

Outputs = dict[str, list[dict[str, Any]]]
"""Rows for a run's `<name>.jsonl` files."""


class Tally(NamedTuple):
    """An entry of `info` over the steps of each episode, three ways, as `[episodes, trials]`."""

    total: Array
    last: Array
    highest: Array


class Results(NamedTuple):
    """How one seed's agent fared in one scenario.

    `metrics` holds `return` and the task's other metrics, each `[episodes, trials]`. `r2` rates the
    agent's guesses at the context at each step of a trial, if it makes any. If the scenario is
    `traced`, `traces` has `reward` and the entries of `info` as `[trials, steps]`, with zeros
    after an early end.
    """

    contexts: Array
    metrics: dict[str, Array]
    unstable_episodes: int
    r2: Array | None
    traces: dict[str, Array]

    def by_trial(self) -> dict[str, Array]:
        """Each metric in the last episode, and the return in the earlier ones, as `[trials]`."""
        earlier = enumerate(self.metrics["return"][:-1], start=1)
        last = {name: values[-1] for name, values in self.metrics.items()}
        return last | {f"return_episode_{k}": returns for k, returns in earlier}

    def means(self) -> dict[str, float]:
        means = {name: values.mean() for name, values in self.by_trial().items()}
        return {**means, "unstable_episodes": self.unstable_episodes}


class Scenario(ABC):
    """Every seed plays it with its own random stream, which `stream` names."""

    stream = "evaluation"
    repeats = 1
    """How many trials in a row are shown the very same context."""
    switches: Mapping[int, Array] = MappingProxyType({})
    """The raw context that every trial changes to at some of its steps."""
    forgets = False
    """Whether the agent must forget at each switch."""
    traced = False

    def __init__(self, task: ControlTask) -> None:
        self.task, self.episodes = task, task.episodes

    @abstractmethod
    def contexts(self, rng: Generator) -> Array:
        """A raw context for each trial."""

    @abstractmethod
    def scores(self, results: Results) -> Scores: ...

    def show(self, contexts: Array, rng: Generator) -> Array:
        return self.task.show_contexts(contexts, rng, training=False)

    def outputs(self, results: Results) -> Outputs:
        return {}


class DrawnContexts(Scenario):
    """Trials in fresh contexts from one split, scored by their means."""

    def __init__(self, task: ControlTask, split: str, trials: int = 40) -> None:
        super().__init__(task)
        self.split, self.trials, self.stream = split, trials, f"evaluation of {split}"

    def contexts(self, rng: Generator) -> Array:
        return self.task.draw_contexts(self.trials, self.split, rng)

    def show(self, contexts: Array, rng: Generator) -> Array:
        return self.task.show_contexts(contexts, rng, training=self.split == "source")

    def scores(self, results: Results) -> Scores:
        guesses = {} if results.r2 is None else {"r2": results.r2[-1]}
        return {self.split: results.means() | guesses}

    def outputs(self, results: Results) -> Outputs:
        episodes = ("episode", np.arange(1, self.episodes + 1))
        returns = ("return", results.metrics["return"].mean(axis=1))
        curves = [plots.curve("Return by episode of the trial", self.split, episodes, returns)]
        if (r2 := results.r2) is not None:
            steps = ("step of the trial", np.arange(len(r2)))
            curves.append(plots.curve("Identifying held-out tasks", self.split, steps, ("R²", r2)))
        return {"plots": curves}

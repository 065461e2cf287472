"""The form of control task whose contexts have names, and are tested on a grid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from rl_adapter.scoring import ContextGrid
from rl_adapter.simulator import ContextAtReset, Simulator
from transferbench import UsageError, control, setting
from transferbench.control import ControlTask
from transferbench.control.scenarios import Scenario, Tally
from transferbench.control.simulator import Array
from transferbench.errors import unknown

Contexts = tuple[float | tuple[float, ...], ...]
"""A list of contexts. A context of one variable may be written as a bare number."""

MOST_TEST_EPISODES = 100_000
_DISTRACTOR_SPREAD = 0.2


@dataclass(frozen=True, kw_only=True)
class ContextTask(ControlTask, ABC):
    """Training cycles through `train_contexts`, or draws each episode's from `train_ranges`.

    Testing covers the grid of `test_axes`, which lists the values of each variable. Networks see
    a context divided by `divisor`, cut down to `shown_variables` if those are given, extended by
    distractors, and then blurred by noise. Each level of `extra_test_noise` is scored as a split
    of its own.
    """

    train_contexts: Contexts = ()
    train_ranges: tuple[tuple[float, float], ...] | None = None
    test_axes: tuple[tuple[float, ...], ...] = ()
    test_episodes: int = setting(5, at_least=1, at_most=1000)
    divisor: tuple[float, ...] = ()
    shown_variables: tuple[str, ...] | None = None
    distractors: int = setting(0, at_least=0, at_most=10_000)
    gaussian_distractors: bool = False
    train_distractor_mean: float = 1.0
    test_distractor_mean: float = 0.0
    train_noise: float = setting(0.0, at_least=0)
    test_noise: float = setting(0.0, at_least=0)
    extra_test_noise: tuple[float, ...] = setting((), at_least=0)

    deterministic: ClassVar[bool] = False
    """Whether test episodes in one context are all the same, so that one is enough."""
    positive_contexts: ClassVar[bool] = False

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The names of the context's entries."""

    @abstractmethod
    def simulator(self, count: int) -> control.Simulator | Simulator: ...  # type: ignore[override]

    def open_simulator(self, count: int) -> control.Simulator:
        simulator = self.simulator(count)
        if isinstance(simulator, control.Simulator):
            return simulator
        return ContextAtReset(simulator, count, len(self.variables))

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.variables)
        if not self.train_contexts:
            raise UsageError("train_contexts is empty: list at least one context.")
        for context in self.train_contexts:
            self.check_context(context, "train_contexts")
        if self.train_ranges is not None:
            low, high = np.reshape(self.train_ranges, (-1, 2)).T
            self.check_context(low, "train_ranges")
            if (low > high).any():
                raise UsageError("train_ranges must give each range as [low, high].")
        if len(self.divisor) != size or 0 in self.divisor:
            raise UsageError(
                f"divisor must be {size} non-zero number(s), not {list(self.divisor)}."
            )
        for name in self.shown_variables or ():
            if name not in self.variables:
                raise unknown("variable in shown_variables:", name, self.variables)
        if not all(self.test_axes):
            raise UsageError("test_axes has an empty axis: list at least one value for each.")
        self.check_context([min(axis) for axis in self.test_axes], "test_axes")
        if any((np.diff(axis) <= 0).any() for axis in self.test_axes):
            raise UsageError("test_axes must list each variable's values in increasing order.")
        episodes = math.prod(map(len, self.test_axes)) * self.test_episodes
        if episodes > MOST_TEST_EPISODES:
            raise UsageError(
                f"test_axes and test_episodes make {episodes:,} episodes, "
                f"and the limit is {MOST_TEST_EPISODES:,}."
            )

    def check_context(self, values: Any, name: str) -> Array:
        """`values` as one raw context. An error calls it `name`."""
        try:
            context = np.atleast_1d(np.asarray(values, dtype=float))
        except (TypeError, ValueError):
            raise UsageError(f"{name} must be numbers, not {values!r}.") from None
        if context.shape != (len(self.variables),):
            raise UsageError(
                f"{name} needs a value for each of ({', '.join(self.variables)}), "
                f"not {context.tolist()}."
            )
        for variable, value in zip(self.variables, context, strict=True):
            if not math.isfinite(value) or (self.positive_contexts and value <= 0):
                wanted = "finite and above 0" if self.positive_contexts else "finite"
                raise UsageError(f"{name}: {variable} must be {wanted}, not {value}.")
        return context

    def parse_context(self, value: Any) -> Array:
        return self.check_context(value, "context")

    @property
    def context_size(self) -> int:
        """The size of the context as networks see it."""
        return len(self._shown_places) + self.distractors

    @property
    def _shown_places(self) -> list[int]:
        shown = self.variables if self.shown_variables is None else self.shown_variables
        return [place for place, name in enumerate(self.variables) if name in shown]

    @property
    def listed_contexts(self) -> Array:
        return np.array([np.atleast_1d(context) for context in self.train_contexts], dtype=float)

    @property
    def fixed_contexts(self) -> Array | None:
        return self.listed_contexts if self.train_ranges is None else None

    @property
    def test_contexts(self) -> Array:
        return np.array(list(product(*self.test_axes)), dtype=float)

    def is_blurred(self, training: bool) -> bool:
        noise = self.train_noise if training else self.test_noise
        return noise > 0 or (self.gaussian_distractors and self.distractors > 0)

    def training_episode(self, number: int, rng: Generator) -> tuple[Array, int]:
        """The raw context of the episode `number`, and its index among the listed ones."""
        if self.train_ranges is not None:
            return rng.uniform(*np.transpose(self.train_ranges)), 0
        index = number // self.visits % len(self.train_contexts)
        return np.array(self.train_contexts[index], dtype=float, ndmin=1), index

    def training_contexts(self, numbers: Array, rng: Generator) -> tuple[Array, Array]:
        contexts, places = zip(
            *(self.training_episode(n, rng) for n in numbers.tolist()), strict=True
        )
        return np.array(contexts), np.array(places)

    def draw_contexts(self, count: int, split: str, rng: Generator) -> Array:
        if split == "source":
            numbers = rng.integers(self.visits * len(self.train_contexts), size=count)
            return self.training_contexts(numbers, rng)[0]
        unseen = self.test_contexts[~self.is_trained_on(self.test_contexts)]
        return rng.choice(unseen if len(unseen) else self.test_contexts, count)

    def is_trained_on(self, contexts: Array) -> Array:
        if self.train_ranges is not None:
            low, high = np.transpose(self.train_ranges)
            return ((low <= contexts) & (contexts <= high)).all(axis=1)
        return np.any(np.isclose(contexts[:, None], self.listed_contexts).all(axis=2), axis=1)

    def scenarios(self) -> list[Scenario]:
        noisier = (
            ContextGrid(replace(self, test_noise=noise), only_split=f"noise={noise:g}")
            for noise in self.extra_test_noise
        )
        return [ContextGrid(self), *noisier]

    def episode_metrics(self, info: Mapping[str, Tally]) -> dict[str, Array]:
        """Each entry of `info` as it stands at the end, but `success` if it came at any step."""
        metrics = {name: tally.last for name, tally in info.items()}
        if "success" in info:  # An episode that never reported it has a highest value of −∞.
            metrics["success"] = info["success"].highest.clip(min=0)
        return metrics

    def show_contexts(self, contexts: Array, rng: Generator, training: bool) -> Array:
        return self.network_input(contexts, rng, training)

    def network_input(self, contexts: Array, rng: Generator, training: bool) -> Array:
        """What networks see of raw `contexts`, `[episodes, variables]`."""
        mean = self.train_distractor_mean if training else self.test_distractor_mean
        distractors = np.full((len(contexts), self.distractors), mean)
        if self.gaussian_distractors:
            distractors = rng.normal(distractors, _DISTRACTOR_SPREAD)
        scaled = (contexts / self.divisor)[:, self._shown_places]
        seen = np.concatenate([scaled, distractors], axis=1)
        if noise := self.train_noise if training else self.test_noise:
            seen = rng.normal(seen, noise)
        return seen.astype(np.float32)


def linear_axis(low: float, high: float, points: int) -> tuple[float, ...]:
    """Evenly spaced test values, rounded so that they hold training values such as 1 exactly."""
    return tuple(round(low + (high - low) * i / (points - 1), 9) for i in range(points))

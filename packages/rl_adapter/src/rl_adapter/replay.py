"""One seed's replay buffer, which hands out rows in groups that share a context."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from transferbench.control import ControlTask
from transferbench.control.simulator import Array


class Sample(NamedTuple):
    """Transitions `[groups, rows, ...]`, with `context` of shape `[groups, size]`.

    The sum of a loss times `weight` is an unbiased estimate of its mean over the buffer.
    """

    context: Array
    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminal: Array
    weight: Array


class Replay:
    """A ring of transitions from `lanes` environments that are stepped together.

    Rows are numbered as they arrive, so an episode is every `lanes`-th row from its first to its
    last. That stores each observation and each episode's context once.

    `strata` is the number of listed contexts if episodes in one of them all look the same to the
    networks, and otherwise 0.
    """

    def __init__(self, task: ControlTask, capacity: int, lanes: int, strata: int) -> None:
        self._lanes, self._strata = lanes, strata
        self._capacity = lanes * -(-capacity // lanes)
        observation = ("observation", np.float32, (task.observation_size,))
        self._rows = _columns(
            self._capacity,
            observation,
            ("action", np.float32, (task.action_size,)),
            ("reward", np.float32, ()),
            ("terminal", np.bool_, ()),
            ("episode", np.int32, ()),
        )
        self._episodes = _columns(
            lanes,
            observation,  # The one that follows its last row.
            ("context", np.float32, (task.context_size,)),
            ("stratum", np.int32, ()),
            ("first", np.int64, ()),
            ("last", np.int64, ()),
        )
        self._current = np.zeros(lanes, dtype=np.int32)
        self._row_count = self._episode_count = 0
        # For each stratum, a ring of its rows' numbers, with how many came and how many went.
        self._members = np.zeros((strata, self._capacity), dtype=np.int64)
        self._arrived, self._expired = np.zeros((2, strata), dtype=np.int64)

    def __len__(self) -> int:
        return min(self._row_count, self._capacity)

    def begin_episode(self, lane: int, context: Array, stratum: int) -> None:
        episodes, number = self._episodes, self._episode_count
        if number == len(episodes["first"]):
            episodes.update({k: np.concatenate([v, np.zeros_like(v)]) for k, v in episodes.items()})
        episodes["context"][number], episodes["stratum"][number] = context, stratum
        episodes["first"][number] = self._row_count + lane
        self._current[lane] = number
        self._episode_count += 1

    def add(
        self,
        observation: Array,
        action: Array,
        reward: Array,
        next_observation: Array,
        terminal: Array,
    ) -> None:
        """Store one step of every lane."""
        numbers = self._row_count + np.arange(self._lanes)
        start = self._row_count % self._capacity
        places = slice(start, start + self._lanes)
        if self._strata:
            strata = self._episodes["stratum"]
            if self._row_count >= self._capacity:
                np.add.at(self._expired, strata[self._rows["episode"][places]], 1)
            for number, stratum in zip(numbers, strata[self._current], strict=True):
                self._members[stratum, self._arrived[stratum] % self._capacity] = number
                self._arrived[stratum] += 1
        for column, values in zip(
            self._rows.values(), (observation, action, reward, terminal, self._current), strict=True
        ):
            column[places] = values
        self._episodes["observation"][self._current] = next_observation
        self._episodes["last"][self._current] = numbers
        self._row_count += self._lanes

    def sample_grouped(self, size: int, most_groups: int, rng: Generator) -> Sample:
        """About `size` rows in equal groups: one for each stratum, or else for each of a few
        episodes drawn in proportion to their length."""
        if self._strata:
            counts = self._arrived - self._expired
            rows = -(-size // self._strata)
            offsets = (rng.random((self._strata, rows)) * counts[:, None]).astype(np.int64)
            places = (self._expired[:, None] + offsets) % self._capacity
            numbers = np.take_along_axis(self._members, places, axis=1)
            numbers[counts == 0] = self._row_count - 1  # Any row will do, at weight zero.
            return self._gather(numbers, np.repeat(counts[:, None] / (len(self) * rows), rows, 1))
        groups = min(size, most_groups)
        episodes = self._rows["episode"][self._uniform(groups, rng) % self._capacity]
        last = self._episodes["last"][episodes, None]
        first = np.maximum(self._episodes["first"][episodes, None], self._row_count - len(self))
        steps_back = rng.integers(
            (last - first) // self._lanes + 1, size=(groups, -(-size // groups))
        )
        numbers = last - steps_back * self._lanes
        return self._gather(numbers, np.full(numbers.shape, 1 / numbers.size))

    def sample_uniform(self, size: int, rng: Generator) -> Sample:
        """`size` independent rows, sorted into their strata and padded, or else one to a group."""
        drawn = self._uniform(size, rng)
        if not self._strata:
            return self._gather(drawn[:, None], np.full((size, 1), 1 / size))
        strata = self._episodes["stratum"][self._rows["episode"][drawn % self._capacity]]
        counts = np.bincount(strata, minlength=self._strata)
        real = np.arange(counts.max()) < counts[:, None]
        numbers = np.full(real.shape, drawn[0])
        numbers[real] = drawn[np.argsort(strata, kind="stable")]
        return self._gather(numbers, real / size)

    def everything(self) -> Sample:
        """Every row, one to a group."""
        numbers = np.arange(self._row_count - len(self), self._row_count)[:, None]
        return self._gather(numbers, np.full(numbers.shape, 1 / len(self)))

    def _uniform(self, size: int, rng: Generator) -> Array:
        return rng.integers(self._row_count - len(self), self._row_count, size)

    def _gather(self, numbers: Array, weight: Array) -> Sample:
        places = numbers % self._capacity
        observation, action, reward, terminal, episode = (v[places] for v in self._rows.values())
        next_observation = self._rows["observation"][(places + self._lanes) % self._capacity]
        is_last = numbers == self._episodes["last"][episode]
        next_observation[is_last] = self._episodes["observation"][episode[is_last]]
        context = self._episodes["context"][episode[:, 0]]
        return Sample(
            context,
            observation,
            action,
            reward,
            next_observation,
            terminal,
            weight.astype(np.float32),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": {name: column[: len(self)] for name, column in self._rows.items()},
            "episodes": self._episodes,
            "current": self._current,
            "counts": (self._row_count, self._episode_count),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._row_count, self._episode_count = state["counts"]
        for name, column in self._rows.items():
            column[: len(self)] = state["rows"][name]
        self._episodes = {name: column.copy() for name, column in state["episodes"].items()}
        self._current[:] = state["current"]
        numbers = np.arange(self._row_count - len(self), self._row_count)
        strata = self._episodes["stratum"][self._rows["episode"][numbers % self._capacity]]
        for stratum in range(self._strata):
            members = numbers[strata == stratum]
            self._members[stratum, : len(members)] = members
            self._arrived[stratum], self._expired[stratum] = len(members), 0


def _columns(length: int, *columns: tuple[str, Any, tuple[int, ...]]) -> dict[str, Array]:
    return {name: np.zeros((length, *shape), dtype) for name, dtype, shape in columns}

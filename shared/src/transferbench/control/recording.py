"""A replay buffer of whole trials, for methods that learn to infer a context from one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from transferbench.control.lanes import Lanes, Transition
from transferbench.control.simulator import Array, Simulator
from transferbench.control.task import ControlTask


class Steps(NamedTuple):
    """Recorded steps, each field `[..., size]`. `next_observation` is the one before any reset."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    after_reset: Array


def step_sizes(task: ControlTask) -> tuple[int, ...]:
    """The size of each field of `Steps`."""
    return task.observation_size, task.action_size, 1, task.observation_size, 1, 1


class TrialBuffer:
    """The latest finished trials that fit in `capacity` steps, or in the longest possible trial.

    Steps are numbered as they arrive, so a trial is a run of consecutive numbers.
    """

    def __init__(self, task: ControlTask, capacity: int) -> None:
        self._capacity = max(capacity, task.episodes * task.horizon)
        *self._edges, width = np.cumsum(step_sizes(task))
        self._rows = np.zeros((self._capacity, width), np.float32)
        # For each step, the first number and the length of its trial.
        self._spans = np.zeros((self._capacity, 2), np.int64)
        self._oldest = self._count = 0

    def __len__(self) -> int:
        return self._count - self._oldest

    def add(self, trial: Array) -> None:
        """`trial` has a row for each step, with the fields of `Steps` side by side."""
        while len(self) + len(trial) > self._capacity:
            self._oldest += int(self._spans[self._oldest % self._capacity, 1])
        places = (self._count + np.arange(len(trial))) % self._capacity
        self._rows[places], self._spans[places] = trial, (self._count, len(trial))
        self._count += len(trial)

    def draw(self, count: int, rng: Generator) -> tuple[Array, Array]:
        """The first numbers and the lengths of `count` trials, drawn in proportion to length."""
        spans = self._spans[rng.integers(self._oldest, self._count, count) % self._capacity]
        return spans[:, 0], spans[:, 1]

    def steps(self, numbers: Array) -> Steps:
        return Steps(*np.split(self._rows[numbers % self._capacity], self._edges, axis=-1))

    def state_dict(self) -> dict[str, Any]:
        rows, spans = self._rows[: self._count], self._spans[: self._count]
        return {"rows": rows, "spans": spans, "numbers": (self._oldest, self._count)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._oldest, self._count = state["numbers"]
        self._rows[: self._count], self._spans[: self._count] = state["rows"], state["spans"]


class RecordingLanes(Lanes):
    """One seed's lanes, which hide the context and add each trial to `buffer` as it ends."""

    def __init__(
        self,
        task: ControlTask,
        rngs: Sequence[Generator],
        width: int,
        buffer: TrialBuffer,
        simulator: Simulator | None = None,
    ) -> None:
        super().__init__(task, rngs, width, told=False, simulator=simulator)
        shape = (width, task.episodes * task.horizon, sum(step_sizes(task)))
        self._buffer, self._under_way = buffer, np.zeros(shape, np.float32)
        self._lengths = np.zeros(width, int)

    def step(self, ids: Array, actions: Array) -> Transition:
        observations, after_reset = self.observations[ids], self.view().after_reset[ids]
        step = super().step(ids, actions)
        outcome = (step.reward, step.observation, step.terminated)
        rows = np.column_stack([observations, self.last_actions[ids], *outcome, after_reset])
        self._under_way[ids, self._lengths[ids]] = rows
        self._lengths[ids] += 1
        return step

    def next_episodes(self, ids: Array) -> Array:
        finished = super().next_episodes(ids)
        for lane in finished:
            self._buffer.add(self._under_way[lane, : self._lengths[lane]])
        self._lengths[finished] = 0
        return finished

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"under_way": self._under_way, "lengths": self._lengths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._under_way[:], self._lengths[:] = state["under_way"], state["lengths"]

"""Trials played side by side. Training, evaluation and the Gymnasium form all step through here."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from transferbench.control.agent import View
from transferbench.control.simulator import Array, Outcome, Simulator
from transferbench.control.task import ControlTask

_SAVED = ("observations", "shown", "last_actions", "last_rewards", "episode", "age")


class Transition(NamedTuple):
    """One step of the lanes `ids`. `observation` is the one before any reset.

    `truncated` means that time ran out. Unless the step is `terminated` too, a learner bootstraps.
    """

    ids: Array
    observation: Array
    reward: Array
    terminated: Array
    truncated: Array
    unstable: Array
    info: dict[str, Array]

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class Lanes:
    """`width` copies of a simulator for each of `rngs`, with the clock of each one's trial.

    Lanes are numbered seed after seed, and a lane draws only from its seed's generator. `shown`
    holds each lane's context as the task shows it, and reaches the `view` only if `told`.
    """

    def __init__(
        self,
        task: ControlTask,
        rngs: Sequence[Generator],
        width: int,
        *,
        told: bool,
        episodes: int | None = None,
        simulator: Simulator | None = None,
    ) -> None:
        count = len(rngs) * width
        self.task, self.rngs, self.width, self.told = task, rngs, width, told
        self.episodes = episodes or task.episodes
        self.simulator = simulator or task.open_simulator(count)
        self.ids = np.arange(count)
        self.observations = np.zeros((count, task.observation_size))
        self.shown = np.zeros((count, task.context_size))
        self.last_actions = np.zeros((count, task.action_size), np.float32)
        self.last_rewards = np.zeros(count)
        self.episode, self.age = np.full(count, self.episodes), np.zeros(count, int)
        self._told_contexts: Array | None = None

    @property
    def live(self) -> Array:
        """The lanes whose trials are under way."""
        return np.flatnonzero(self.episode < self.episodes)

    def view(self) -> View:
        if self._told_contexts is None:
            self._told_contexts = self.shown[:, : None if self.told else 0].copy()
        history = (self.last_actions, self.last_rewards, self.episode, self.age)
        return View(self.observations, self._told_contexts, *history)

    def by_seed(self, ids: Array) -> list[tuple[int, Array]]:
        """Sorted `ids`, as the index of each seed that has any of them, and its share."""
        edges = ids.searchsorted(self.width * np.arange(len(self.rngs) + 1)).tolist()
        shares = (ids[start:stop] for start, stop in pairwise(edges))
        return [(index, share) for index, share in enumerate(shares) if len(share)]

    def begin(self, ids: Array, contexts: Array, visits: Array | None = None) -> None:
        """Start trials in lanes of one seed. In training, pass `visits`. Follow it with `show`."""
        simulator, rng = self.simulator, self.rngs[ids[0] // self.width]
        simulator.set_contexts(ids, contexts)
        if visits is None:
            observations = simulator.reset(ids, rng)
        else:
            observations = simulator.reset_for_training(ids, rng, visits)
        if observations.shape[1] != self.observations.shape[1]:  # A method wraps the simulator.
            self.observations = np.zeros((len(self.ids), observations.shape[1]))
        self.observations[ids] = observations
        self.last_actions[ids] = self.last_rewards[ids] = self.episode[ids] = self.age[ids] = 0

    def begin_training(self, ids: Array, numbers: Array) -> Array:
        """Start one seed's training trials `numbers`. Returns their places in `fixed_contexts`."""
        task, rng = self.task, self.rngs[ids[0] // self.width]
        contexts, places = task.training_contexts(numbers, rng)
        self.begin(ids, contexts, numbers % task.visits)
        self.show(ids, task.show_contexts(contexts, rng, training=True))
        return places

    def stagger(self) -> None:
        """Spread each seed's clocks evenly over a trial, which cuts the present trials short."""
        horizon = self.task.horizon
        elapsed = self.ids % self.width * (self.episodes * horizon) // self.width
        self.episode[:], self.age[:] = np.divmod(elapsed, horizon)

    def show(self, ids: Array, shown: Array) -> None:
        self.shown[ids], self._told_contexts = shown, None

    def step(self, ids: Array, actions: Array) -> Transition:
        """Take `actions` in the lanes `ids`. Pass those that have ended to `next_episodes`."""
        task = self.task
        if task.discrete and actions.ndim == 1:
            actions = np.eye(task.action_size)[actions]
        if not np.isfinite(actions).all():
            actions = np.nan_to_num(actions)  # A seed that has diverged must not stop the others.
        outcome = self.simulator.step(ids, actions.clip(-1, 1) if task.clips_actions else actions)
        if task.survives_nan:
            outcome = _without_nan(outcome)
        rows = slice(None) if len(ids) == len(self.ids) else ids  # Slices are much faster.
        self.observations[rows], self.last_rewards[rows] = outcome.observation, outcome.reward
        self.last_actions[rows] = actions
        self.age[rows] += 1
        out_of_time = self.age[rows] >= task.horizon
        return Transition(
            ids,
            outcome.observation,
            outcome.reward,
            outcome.terminated | out_of_time if task.horizon_is_terminal else outcome.terminated,
            out_of_time | outcome.truncated,
            outcome.unstable,
            outcome.info,
        )

    def next_episodes(self, ids: Array) -> Array:
        """Reset those of the lanes `ids` that have episodes left, and return the others."""
        self.episode[ids] += 1
        goes_on = self.episode[ids] < self.episodes
        for index, share in self.by_seed(ids[goes_on]):
            self.observations[share] = self.simulator.reset(share, self.rngs[index])
            self.age[share] = 0
        return ids[~goes_on]

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _SAVED}
        return {"simulator": self.simulator.state_dict(), **arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.simulator.load_state_dict(state["simulator"])
        for name in _SAVED:
            getattr(self, name)[:] = state[name]
        self._told_contexts = None


def _without_nan(outcome: Outcome) -> Outcome:
    """A simulation that returns NaN or infinity is unstable, and its step counts as zeros."""
    broken = ~np.isfinite(outcome.observation.sum(axis=1) + outcome.reward)
    if not broken.any():
        return outcome
    return Outcome(
        np.where(broken[:, None], 0, outcome.observation),
        np.where(broken, 0, outcome.reward),
        outcome.terminated | broken,
        outcome.unstable | broken,
        {name: np.where(broken, 0, v).astype(v.dtype) for name, v in outcome.info.items()},
    )

"""Plays trials side by side. Between episodes the robot resets; task and memory stay."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch.nn.utils import parametrize

from meta_rl.family import Array, Outcome, Simulator, TaskFamily
from meta_rl.networks import Policy, forgetting
from meta_rl.scaling import Moments
from meta_rl.trials import Trials
from transferbench import Trainer


@dataclass(frozen=True)
class Player:
    """A policy, with the scales of its observation and reward inputs."""

    family: TaskFamily
    policy: Policy
    moments: Moments
    trainer: Trainer

    @contextmanager
    def playing(
        self, simulator: Simulator, tasks: Array, rng: Generator, sample: bool = False
    ) -> Iterator["Lanes"]:
        """A trial under way for each of `tasks`. Without `sample`, actions are the likeliest."""
        with torch.no_grad(), parametrize.cached(), self.trainer.autocast():
            yield Lanes(self, simulator, tasks, rng, sample)

    def play(self, simulator: Simulator, tasks: Array, rng: Generator) -> Trials:
        """One test trial for each of `tasks`."""
        with self.playing(simulator, tasks, rng) as lanes:
            while len(lanes.live):
                lanes.step()
        return lanes.trials()

    def collect(self, simulator: Simulator, count: int, rng: Generator) -> Trials:
        """Training trials, of about as many steps as `count` that never fall.

        A lane whose trial ends early starts another, if one of average length still fits. Trials
        are never cut short.
        """
        family = self.family
        tasks = family.draw_tasks(count, "source", rng)
        lengths: list[int] = []
        with self.playing(simulator, tasks, rng, sample=True) as lanes:
            while len(lanes.live):
                if len(free := lanes.step()):
                    lengths.extend(lanes.time - lanes.began[free])
                    if lanes.time + sum(lengths) / len(lengths) <= family.episodes * family.horizon:
                        lanes.begin(free, family.draw_tasks(len(free), "source", rng))
        return lanes.trials()


class Lanes:
    """Simulations that advance together, each in a trial of its own. `live` lists the busy ones."""

    def __init__(
        self, player: Player, simulator: Simulator, tasks: Array, rng: Generator, sample: bool
    ) -> None:
        self.player, self.simulator = player, simulator
        self._rng, self._sample = rng, sample
        count = len(tasks)
        self.time = 0
        self.began, self._trial, self._episode, self._age = np.zeros((4, count), int)
        self._sensed = np.zeros((count, len(player.moments.mean)))  # State, then reward.
        self._actions = np.zeros((count, player.family.action_size), np.float32)
        self._ended = np.zeros(count, bool)
        self._memory: Any = None
        self._tasks: list[Array] = []
        self._steps: list[dict[str, Array]] = []
        self._infos: list[dict[str, Array]] = []
        self.begin(np.arange(count), tasks)

    def begin(self, lanes: Array, tasks: Array) -> None:
        """Start a trial in each of `lanes`."""
        self._trial[lanes] = len(self._tasks) + np.arange(len(lanes))
        self._tasks.extend(tasks)
        self.simulator.set_tasks(lanes, tasks)
        self._sensed[lanes, :-1] = self.simulator.reset(lanes, self._rng)
        self._sensed[lanes, -1] = self.player.moments.mean[-1]  # Zero, once it is scaled.
        self._actions[lanes] = self._ended[lanes] = self._episode[lanes] = 0
        self.began[lanes] = self.time
        self.forget(lanes)
        self.live = np.flatnonzero(self._episode < self.player.family.episodes)

    def forget(self, lanes: Array) -> None:
        keep = np.ones((len(self.began), 1))
        keep[lanes] = 0
        self._memory = forgetting(self._memory, self.player.trainer.tensor(keep))

    def step(self) -> Array:
        """Advance every live lane, and return those whose trials have just ended."""
        player, family, live = self.player, self.player.family, self.live
        inputs = self._inputs()
        outputs, self._memory = player.policy(player.trainer.tensor(inputs[None]), self._memory)
        actions = player.policy.act(outputs[0], self._rng if self._sample else None)[live]
        outcome = _finite(self.simulator.step(live, actions.astype(float)))
        age, episode = self._age[live], self._episode[live]
        ended = outcome.terminated | (age + 1 >= family.horizon)
        step = {
            "trial": self._trial[live],
            "episode": episode,
            "inputs": inputs[live],
            "sensed": self._sensed[live],
            "clock": age,
            "actions": actions,
            "rewards": outcome.reward,
            "ended": ended,
            "terminated": outcome.terminated,
            "unstable": outcome.unstable,
            "followers": inputs[:0],
        }
        self._steps.append(step)
        self._infos.append(outcome.info)
        self._sensed[live, :-1], self._sensed[live, -1] = outcome.observation, outcome.reward
        self._actions[live], self._ended[live] = actions, False
        self._age[live] += 1
        self.time += 1
        if not ended.any():
            return live[:0]
        step["followers"] = self._inputs()[live[ended & ~outcome.terminated]]
        return self._end_episodes(live[ended])

    def _end_episodes(self, lanes: Array) -> Array:
        self._ended[lanes], self._age[lanes] = True, 0
        self._episode[lanes] += 1
        goes_on = self._episode < self.player.family.episodes
        self.live = np.flatnonzero(goes_on)
        if len(again := lanes[goes_on[lanes]]):
            self._sensed[again, :-1] = self.simulator.reset(again, self._rng)
        return lanes[~goes_on[lanes]]

    def _inputs(self) -> Array:
        scaled = self.player.moments.standardise(self._sensed)
        parts = [scaled[:, :-1], self._actions, scaled[:, -1:], self._ended[:, None]]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def trials(self) -> Trials:
        family = self.player.family
        columns, info = _joined(self._steps), _joined(self._infos)
        timed_out = columns["trial"][columns["ended"] & ~columns["terminated"]]
        followers = columns.pop("followers")[np.argsort(timed_out, kind="stable")]
        clock = [columns["clock"] / family.horizon, columns["episode"] / family.episodes]
        columns["clock"] = np.column_stack(clock)
        order = np.argsort(columns["trial"], kind="stable")
        return Trials(
            tasks=np.array(self._tasks),
            followers=followers,
            info={name: values[order] for name, values in info.items()},
            **{name: values[order] for name, values in columns.items()},
        )


def _joined(steps: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def _finite(outcome: Outcome) -> Outcome:
    """A simulation that returns NaN or infinity is unstable, and its step counts as zeros."""
    broken = ~np.isfinite(outcome.observation.sum(axis=1) + outcome.reward)
    if not broken.any():
        return outcome
    return Outcome(
        np.where(broken[:, None], 0, outcome.observation),
        np.where(broken, 0, outcome.reward),
        outcome.terminated | broken,
        outcome.unstable | broken,
        {name: np.where(broken, 0, values) for name, values in outcome.info.items()},
    )

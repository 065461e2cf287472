"""HalfCheetah, paid for a direction or a velocity that it is not told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from meta_rl.envs.ranges import CHEETAH, RangesFamily, scale_robots
from meta_rl.envs.robot import RobotSimulator
from meta_rl.family import Simulator, TaskFamily, stratified_uniform
from transferbench import UsageError
from transferbench.control import Outcome
from transferbench.control.physics import Robots
from transferbench.control.simulator import Array
from transferbench.control.task import finite_numbers

_FRAME_SKIP = 5
_CONTROL_COST = 0.05
_BRISK = 1.0  # The speed, in m/s, at which a direction counts as followed.


@dataclass(frozen=True, kw_only=True)
class CheetahDirection(TaskFamily):
    """A task is a direction, ±1, and multipliers of power, torso density and friction.

    The multipliers are 1 in `source`. `shifted` draws them from Packer's extreme range.
    """

    observation_size = 17
    action_size = 6
    dial_name = "direction"
    dial_values = (-1.0, 1.0)

    def simulator(self, count: int) -> Simulator:
        return CheetahSimulator(count, np.multiply)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        # Balanced, so that running one way regardless earns nothing by the luck of the draw.
        directions = np.where((np.arange(count) + rng.integers(2)) % 2, 1.0, -1.0)
        multipliers = CHEETAH.draw(count, "D" if split == "source" else "E", rng)
        return np.column_stack([directions, multipliers])

    def parse_task(self, value: Any) -> Array:
        task = _goal_and_multipliers(value)
        if task[0] not in (-1, 1):
            raise UsageError(f"task must be a direction, 1 or -1, not {value!r}.")
        return task

    def labels(self, tasks: Array) -> Array:
        return tasks[:, :1]

    def tracking_error(self, dial: Array, velocity: Array) -> Array:
        return np.maximum(0, _BRISK - dial * velocity)


@dataclass(frozen=True, kw_only=True)
class CheetahVelocity(TaskFamily):
    """A task is a velocity in m/s: from 0 to 3 in `source`, and from 3 to 4 in `shifted`."""

    observation_size = 17
    action_size = 6
    dial_name = "goal velocity"
    dial_values = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0)

    def simulator(self, count: int) -> Simulator:
        return CheetahSimulator(count, _pay_for_tracking)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        low, high = (0, 3) if split == "source" else (3, 4)
        return np.column_stack([stratified_uniform(low, high, count, rng), np.ones((count, 3))])

    def parse_task(self, value: Any) -> Array:
        return _goal_and_multipliers(value)

    def labels(self, tasks: Array) -> Array:
        return (tasks[:, :1] - 1.5) / np.sqrt(0.75)

    def tracking_error(self, dial: Array, velocity: Array) -> Array:
        return np.abs(velocity - dial)


@dataclass(frozen=True, kw_only=True)
class CheetahRanges(RangesFamily):
    observation_size = 17
    action_size = 6
    ranges = CHEETAH

    def simulator(self, count: int) -> Simulator:
        return ForwardCheetahSimulator(count, np.multiply)


def _pay_for_tracking(goals: Array, velocities: Array) -> Array:
    return -np.abs(velocities - goals)


def _goal_and_multipliers(value: Any) -> Array:
    """A goal alone means the stock robot. Four numbers are what `info["task"]` holds."""
    if isinstance(value, np.ndarray | list | tuple) and len(np.atleast_1d(value)) == 4:
        task = finite_numbers(value, 4, "task")
        if (task[1:] <= 0).any():
            raise UsageError(f"task must have positive multipliers, not {task[1:].tolist()}.")
        return task
    return np.append(finite_numbers(value, 1, "task"), np.ones(3))


class CheetahSimulator(RobotSimulator):
    """`pay(goals, velocities)` is the reward before the cost of acting."""

    def __init__(self, count: int, pay: Callable[[Array, Array], Array]) -> None:
        super().__init__(Robots("half_cheetah.xml", count, _FRAME_SKIP))
        self._goals, self._pay = np.ones(count), pay

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._goals[ids] = tasks[:, 0]
        scale_robots(self.robots, ids, tasks[:, 1:])

    def reset(self, ids: Array, rng: Generator) -> Array:
        shape = (len(ids), self.robots.model.nq)
        self.robots.reset(ids, rng.uniform(-0.1, 0.1, shape), rng.normal(0, 0.1, shape))
        return self._observe(ids)

    def step(self, ids: Array, actions: Array) -> Outcome:
        velocity, unstable = self.robots.step(ids, actions)
        goals, observation = self._goals[ids], self._observe(ids)
        # The motors saturate, but as in the original task the whole action is charged for.
        reward = self._pay(goals, velocity) - _CONTROL_COST * np.square(actions).sum(axis=1)
        on_its_back = np.cos(observation[:, 1]) < 0
        info = self.motion(velocity, on_its_back, heading=np.where(goals < 0, -1, 1))
        return Outcome(observation, reward, unstable, unstable, info)

    def _observe(self, ids: Array) -> Array:
        return np.concatenate([self.robots.qpos[ids, 1:], self.robots.qvel[ids]], axis=1)


class ForwardCheetahSimulator(CheetahSimulator):
    def set_tasks(self, ids: Array, tasks: Array) -> None:
        scale_robots(self.robots, ids, tasks)

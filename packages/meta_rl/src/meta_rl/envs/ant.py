"""Ant, paid for a direction or a goal that it is not told.

The rewards are PEARL's (Rakelly et al., 2019). Contact forces cost, but are not observed.
"""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from meta_rl.envs.robot import RobotSimulator
from meta_rl.family import Simulator, TaskFamily, stratified_uniform
from transferbench.control import Outcome
from transferbench.control.physics import Robots, sense_contacts
from transferbench.control.scenarios import Tally
from transferbench.control.simulator import Array

_FRAME_SKIP = 5
_CONTACT_COST = 5e-4
_UPRIGHT_HEIGHTS = (0.2, 1.0)
_GOAL_RADII = {"source": (0, 3), "shifted": (3, 4)}
_DIAL_RADIUS = 2.0


@dataclass(frozen=True, kw_only=True)
class AntDirection(TaskFamily):
    """A task is the direction's angle: 0 or π in `source`, and up to π/4 off those in `shifted`."""

    observation_size = 27
    action_size = 8
    clips_actions = True
    dial_name = "direction's angle"
    dial_values = (0.0, np.pi)

    def simulator(self, count: int) -> Simulator:
        return AntDirectionSimulator(count)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        # Balanced, so that running one way regardless earns nothing by the luck of the draw.
        angles = np.pi * ((np.arange(count) + rng.integers(2)) % 2)
        if split == "shifted":
            angles += stratified_uniform(-np.pi / 4, np.pi / 4, count, rng)
        return angles[:, None]

    def labels(self, tasks: Array) -> Array:
        """The cosine alone: the sine is always 0 in training, so no policy can learn to read it."""
        return np.cos(tasks)


@dataclass(frozen=True, kw_only=True)
class AntGoal(TaskFamily):
    """A task is a goal (x, y): in the disc of radius 3 in `source`, and out to 4 in `shifted`."""

    observation_size = 29
    action_size = 8
    clips_actions = True
    dial_name = "goal angle"
    dial_values = tuple(np.linspace(0, 2 * np.pi, 8, endpoint=False).tolist())

    def simulator(self, count: int) -> Simulator:
        return AntGoalSimulator(count)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        inner, outer = _GOAL_RADII[split]
        radii = np.sqrt(stratified_uniform(inner**2, outer**2, count, rng))  # Uniform by area.
        return radii[:, None] * _unit_vectors(stratified_uniform(0, 2 * np.pi, count, rng))

    def dial(self, value: float) -> Array:
        return self.parse_task(_DIAL_RADIUS * _unit_vectors(np.array([value]))[0])

    def labels(self, tasks: Array) -> Array:
        return tasks / 1.5  # The standard deviation of a coordinate in the disc.

    def episode_metrics(self, info: Mapping[str, Tally]) -> dict[str, Array]:
        return {**super().episode_metrics(info), "goal_distance": info["goal_distance"].last}


def _unit_vectors(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


class AntSimulator(RobotSimulator, ABC):
    def __init__(self, count: int, sees_position: bool) -> None:
        super().__init__(Robots("ant.xml", count, _FRAME_SKIP, edit=sense_contacts))
        self._first_seen = 0 if sees_position else 2

    def reset(self, ids: Array, rng: Generator) -> Array:
        robots = self.robots
        offsets = rng.uniform(-0.1, 0.1, (len(ids), robots.model.nq))
        robots.reset(ids, offsets, rng.normal(0, 0.1, (len(ids), robots.model.nv)))
        return self._observe(ids)

    def _observe(self, ids: Array) -> Array:
        qpos, qvel = self.robots.qpos[ids, self._first_seen :], self.robots.qvel[ids]
        return np.concatenate([qpos, qvel], axis=1)

    def _costs(self, ids: Array, actions: Array, control_cost: float) -> Array:
        contacts = np.square(self.robots.contact_forces(ids)).sum(axis=1)
        return control_cost * np.square(actions).sum(axis=1) + _CONTACT_COST * contacts


class AntDirectionSimulator(AntSimulator):
    def __init__(self, count: int) -> None:
        super().__init__(count, sees_position=False)
        self._headings = np.zeros((count, 2))

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._headings[ids] = _unit_vectors(tasks[:, 0])

    def step(self, ids: Array, actions: Array) -> Outcome:
        robots, start = self.robots, self.robots.qpos[ids, :2]
        x_velocity, unstable = robots.step(ids, actions)
        moved, height = robots.qpos[ids, :2] - start, robots.qpos[ids, 2]
        distance = np.where(unstable, 0.0, (moved * self._headings[ids]).sum(axis=1))
        reward = distance / robots.control_seconds + 1 - self._costs(ids, actions, 0.5)
        fallen = (height < _UPRIGHT_HEIGHTS[0]) | (height > _UPRIGHT_HEIGHTS[1])
        info = {"x_velocity": x_velocity, "distance": distance, "fallen": fallen}
        return Outcome(self._observe(ids), reward, fallen | unstable, unstable, info)


class AntGoalSimulator(AntSimulator):
    """A fall does not end the episode: with rewards below zero, ending early would pay."""

    def __init__(self, count: int) -> None:
        super().__init__(count, sees_position=True)
        self._goals = np.zeros((count, 2))

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._goals[ids] = tasks

    def step(self, ids: Array, actions: Array) -> Outcome:
        _, unstable = self.robots.step(ids, actions)
        gap = np.abs(self.robots.qpos[ids, :2] - self._goals[ids]).sum(axis=1)
        reward = -gap - self._costs(ids, actions, 0.1)
        return Outcome(self._observe(ids), reward, unstable, unstable, {"goal_distance": gap})

    def picture(self) -> Array:
        return self.robots.picture(0, marker=np.append(self._goals[0], 0.15))

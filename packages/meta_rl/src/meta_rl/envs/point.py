"""A point that is paid only near a hidden goal on the unit circle, as in Zintgraf et al. (2020)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from meta_rl.family import Simulator, TaskFamily, stratified_uniform
from transferbench import setting
from transferbench.control import Outcome
from transferbench.control.simulator import Array

_STRIDE = 0.1
_PIXELS, _VIEW = 320, 1.6


@dataclass(frozen=True, kw_only=True)
class PointGoal(TaskFamily):
    """A task is the goal's angle: 0 to π in `source`, and up to π/4 beyond that in `shifted`."""

    horizon: int = setting(50, at_least=1, at_most=10_000)
    goal_radius: float = setting(0.2, above=0, at_most=1)

    observation_size = 2
    action_size = 2
    dial_name = "goal angle"
    dial_values = tuple(np.linspace(0, np.pi, 7).tolist())

    def simulator(self, count: int) -> Simulator:
        return PointSimulator(count, self.goal_radius)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        if split == "source":
            return stratified_uniform(0, np.pi, count, rng)[:, None]
        beyond = stratified_uniform(-np.pi / 4, np.pi / 4, count, rng)
        return (beyond + np.pi * (beyond > 0))[:, None]

    def labels(self, tasks: Array) -> Array:
        return _on_circle(tasks)


def _on_circle(angles: Array) -> Array:
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


class PointSimulator(Simulator):
    def __init__(self, count: int, radius: float) -> None:
        self._places, self._goals = np.zeros((2, count, 2))
        self._radius = radius

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._goals[ids] = _on_circle(tasks)

    def reset(self, ids: Array, rng: Generator) -> Array:
        self._places[ids] = 0
        return self._places[ids]

    def step(self, ids: Array, actions: Array) -> Outcome:
        self._places[ids] += _STRIDE * actions.clip(-1, 1)
        gap = np.linalg.norm(self._places[ids] - self._goals[ids], axis=1)
        return Outcome.of(self._places[ids], (1 - gap) * (gap <= self._radius))

    def picture(self) -> Array:
        line = np.linspace(-_VIEW, _VIEW, _PIXELS)
        plane = np.stack(np.meshgrid(line, -line), axis=-1)
        image = np.full((_PIXELS, _PIXELS, 3), 255, np.uint8)
        image[np.abs(np.linalg.norm(plane, axis=-1) - 1) < 0.01] = 200
        image[np.linalg.norm(plane - self._goals[0], axis=-1) < self._radius] = (230, 159, 0)
        image[np.linalg.norm(plane - self._places[0], axis=-1) < 0.05] = (0, 114, 178)
        return image

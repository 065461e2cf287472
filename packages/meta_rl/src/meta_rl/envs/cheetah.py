"""HalfCheetah that is paid for running in a direction that it is not told."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from meta_rl.family import Array, Outcome, Simulator, TaskFamily
from transferbench import UsageError
from transferbench.physics import Robots

_FRAME_SKIP = 5
_CONTROL_COST = 0.05
# Motor power, torso density and friction in Packer et al. (2018): the default, then the bounds
# of the extreme range, which is the outer interval less the inner one.
_DEFAULT = np.array([0.9, 1000, 0.8])
_OUTER_LOW, _INNER_LOW = np.array([0.5, 500, 0.2]), np.array([0.7, 750, 0.5])
_INNER_HIGH, _OUTER_HIGH = np.array([1.1, 1250, 1.1]), np.array([1.3, 1500, 1.4])


@dataclass(frozen=True, kw_only=True)
class CheetahDirection(TaskFamily):
    """A task is a direction, ±1, and multipliers of power, torso density and friction.

    The multipliers are 1 in `source`. `shifted` draws them from Packer's extreme range.
    """

    observation_size = 17
    action_size = 6

    def simulator(self, count: int) -> Simulator:
        return CheetahSimulator(count)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        # Balanced, so that running one way regardless earns nothing by the luck of the draw.
        directions = np.where((np.arange(count) + rng.integers(2)) % 2, 1.0, -1.0)
        multipliers = np.ones((count, 3)) if split == "source" else _extreme_multipliers(count, rng)
        return np.column_stack([directions, multipliers])

    def parse_task(self, value: Any) -> Array:
        if np.size(value) != 1 or np.ravel(value)[0] not in (-1, 1):
            raise UsageError(f"task must be a direction, 1 or -1, not {value!r}.")
        return np.array([np.ravel(value)[0], 1.0, 1.0, 1.0])


def _extreme_multipliers(count: int, rng: Generator) -> Array:
    gap = _INNER_HIGH - _INNER_LOW
    values = rng.uniform(_OUTER_LOW, _OUTER_HIGH - gap, (count, 3))
    return (values + gap * (values > _INNER_LOW)) / _DEFAULT


class CheetahSimulator(Simulator):
    def __init__(self, count: int) -> None:
        self.robots = Robots("half_cheetah.xml", count, _FRAME_SKIP)
        self._directions = np.ones(count)

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._directions[ids] = tasks[:, 0]
        model = self.robots.model
        power, density, friction = tasks[:, 1:].T[:, :, None]
        is_torso = np.arange(model.nbody) == model.body("torso").id
        mass = np.where(is_torso, density, 1.0)
        multipliers = {
            "actuator_gear": power[:, :, None],
            "body_mass": mass,
            "body_inertia": mass[:, :, None],
            "geom_friction": np.where([True, False, False], friction, 1.0)[:, None],  # Sliding.
        }
        self.robots.scale(ids, multipliers)

    def reset(self, ids: Array, rng: Generator) -> Array:
        shape = (len(ids), self.robots.model.nq)
        self.robots.reset(ids, rng.uniform(-0.1, 0.1, shape), rng.normal(0, 0.1, shape))
        return self._observe(ids)

    def step(self, ids: Array, actions: Array) -> Outcome:
        velocity, unstable = self.robots.step(ids, actions)
        # The motors saturate, but as in the original task the whole action is charged for.
        reward = self._directions[ids] * velocity - _CONTROL_COST * np.square(actions).sum(axis=1)
        return Outcome(self._observe(ids), reward, unstable, unstable, {"x_velocity": velocity})

    def _observe(self, ids: Array) -> Array:
        return np.concatenate([self.robots.qpos[ids, 1:], self.robots.qvel[ids]], axis=1)

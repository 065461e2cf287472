"""Hopper and Walker2d, which run forward in bodies that they are not told about.

They follow the original RandParams tasks where Gymnasium's v5 robots differ: the timestep is
0.004, the falling step is paid, and Walker's feet have unequal friction.
"""

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from meta_rl.envs.ranges import HOPPER as HOPPER_RANGES
from meta_rl.envs.ranges import RangesFamily, scale_robots
from meta_rl.envs.robot import RobotSimulator
from meta_rl.family import Simulator, TaskFamily
from transferbench import UsageError, setting
from transferbench.control import Outcome
from transferbench.control.physics import Robots
from transferbench.control.simulator import Array

BASES = {"body_mass": 1.5, "body_inertia": 1.5, "geom_friction": 1.5, "dof_damping": 1.3}
_LARGEST_EXPONENT = 20
_CONTROL_COST = 0.001
_RESET_NOISE = 0.005


class Body(NamedTuple):
    """A robot, and the bounds outside which it has fallen."""

    model_file: str
    height: tuple[float, float]
    pitch: float
    state: float = np.inf

    def robots(self, count: int) -> Robots:
        return Robots(self.model_file, count, frame_skip=4, edit=_original_timestep)


HOPPER = Body("hopper.xml", height=(0.7, np.inf), pitch=0.2, state=100)
WALKER = Body("walker2d.xml", height=(0.8, 2.0), pitch=1.0)


def _original_timestep(spec: Any) -> None:
    spec.option.timestep = 0.004


@cache
def relevance(body: Body) -> dict[str, Array]:
    """For each randomised field, which of its entries can change a planar robot's motion."""
    model = body.robots(1).model
    axes = Rotation.from_quat(model.body_iquat, scalar_first=True).as_matrix()
    turns_in_plane = np.abs(axes[:, 1]) > 1e-6
    return {
        "body_mass": model.body_mass > 0,
        "body_inertia": (model.body_inertia > 0) & turns_in_plane,
        "geom_friction": (model.geom_friction > 0) & [True, False, False],  # Only sliding acts.
        "dof_damping": model.dof_damping > 0,
    }


@dataclass(frozen=True, kw_only=True)
class RandParams(TaskFamily, ABC):
    """A task is an exponent u for every entry of the fields of `BASES`, in that order.

    The entry becomes its nominal value times base^u. In `source` the exponents are uniform within
    ±`log_scale_limit`. In `shifted` each lies up to 1 beyond that, on either side.
    """

    log_scale_limit: float = setting(3.0, above=0, at_most=10)

    body: ClassVar[Body]
    dial_name = "mass exponent"
    dial_values = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)

    def simulator(self, count: int) -> Simulator:
        return WalkerSimulator(self.body, count, partial(_raise_to_powers, self.body))

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        draws = rng.uniform(-1, 1, (count, len(self._relevant)))
        if split == "source":
            return self.log_scale_limit * draws
        return draws + np.copysign(self.log_scale_limit, draws)

    def parse_task(self, value: Any) -> Array:
        task = super().parse_task(value)
        if np.abs(task).max() > _LARGEST_EXPONENT:
            raise UsageError(f"task must hold exponents within ±{_LARGEST_EXPONENT}.")
        return task

    def dial(self, value: float) -> Array:
        """A robot that is evenly heavier or lighter."""
        fields = relevance(self.body).items()
        parts = [np.full(entries.size, name.startswith("body_")) for name, entries in fields]
        return self.parse_task(value * np.concatenate(parts))

    def labels(self, tasks: Array) -> Array:
        return tasks[:, self._relevant] * np.sqrt(3) / self.log_scale_limit

    @property
    def _relevant(self) -> Array:
        return np.concatenate([entries.ravel() for entries in relevance(self.body).values()])


def _raise_to_powers(body: Body, robots: Robots, ids: Array, tasks: Array) -> None:
    multipliers, start = {}, 0
    for name, entries in relevance(body).items():
        exponents = tasks[:, start : start + entries.size].reshape(-1, *entries.shape)
        multipliers[name], start = BASES[name] ** exponents, start + entries.size
    robots.scale(ids, multipliers)


@dataclass(frozen=True, kw_only=True)
class HopperParams(RandParams):
    observation_size = 11
    action_size = 3
    body = HOPPER


@dataclass(frozen=True, kw_only=True)
class WalkerParams(RandParams):
    observation_size = 17
    action_size = 6
    body = WALKER


@dataclass(frozen=True, kw_only=True)
class HopperRanges(RangesFamily):
    observation_size = 11
    action_size = 3
    ranges = HOPPER_RANGES

    def simulator(self, count: int) -> Simulator:
        return WalkerSimulator(HOPPER, count, scale_robots)


class WalkerSimulator(RobotSimulator):
    """`apply(robots, ids, tasks)` turns tasks into physical parameters."""

    def __init__(
        self, body: Body, count: int, apply: Callable[[Robots, Array, Array], None]
    ) -> None:
        super().__init__(body.robots(count))
        self._body, self._apply = body, apply

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._apply(self.robots, ids, tasks)

    def reset(self, ids: Array, rng: Generator) -> Array:
        shape = (2, len(ids), self.robots.model.nq)
        self.robots.reset(ids, *rng.uniform(-_RESET_NOISE, _RESET_NOISE, shape))
        return self._observe(ids)

    def step(self, ids: Array, actions: Array) -> Outcome:
        velocity, unstable = self.robots.step(ids, actions)
        body, qpos, qvel = self._body, self.robots.qpos[ids], self.robots.qvel[ids]
        upright = (
            (body.height[0] < qpos[:, 1])
            & (qpos[:, 1] < body.height[1])
            & (np.abs(qpos[:, 2]) < body.pitch)
            & (np.abs(np.concatenate([qpos[:, 2:], qvel], axis=1)).max(axis=1) < body.state)
        )
        reward = velocity + 1 - _CONTROL_COST * np.square(actions).sum(axis=1)
        info = self.motion(velocity, ~upright)
        return Outcome(self._observe(ids), reward, ~upright | unstable, unstable, info)

    def _observe(self, ids: Array) -> Array:
        qpos, qvel = self.robots.qpos[ids, 1:], self.robots.qvel[ids]
        return np.concatenate([qpos, qvel.clip(-10, 10)], axis=1)

"""Ant-v3 on current MuJoCo, with the density of its body as the context.

The paper says "mass". Its code sets every geom's density, which scales masses and inertias alike.
Contact forces are those at the start of a step's last 0.01 s.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Contexts, ContextTask, linear_axis
from transferbench import setting
from transferbench.control import Outcome, Simulator
from transferbench.control.physics import Robots, sense_contacts
from transferbench.control.simulator import Array

_STOCK_DENSITY = 5.0
_FRAME_SKIP = 5
_MOTION_ENTRIES = 27  # Pose and velocity, without the place on the floor.
_FORCE_ENTRIES = 14 * 6  # A force and a torque on each body.
_UPRIGHT_HEIGHTS = (0.2, 1.0)


@dataclass(frozen=True, kw_only=True)
class Ant(ContextTask):
    """Without `observe_forces`, contact forces still cost reward, and no method sees them."""

    train_contexts: Contexts = (5.0, 35.0, 75.0)
    test_axes: tuple[tuple[float, ...], ...] = (linear_axis(0.5, 100, 200),)
    divisor: tuple[float, ...] = (75.0,)
    horizon: int = setting(1000, at_least=1, at_most=100_000)
    observe_forces: bool = True

    action_size = 8
    horizon_is_terminal = True  # As in the authors' code, and unlike their other environments.
    positive_contexts = True

    @property
    def observation_size(self) -> int:  # type: ignore[override]
        return _MOTION_ENTRIES + _FORCE_ENTRIES * self.observe_forces

    @property
    def variables(self) -> tuple[str, ...]:
        return ("density",)

    def simulator(self, count: int) -> Simulator:
        return AntSimulator(count, self.observation_size)


class AntSimulator(Simulator):
    """An observation is the first `shown` entries of the motion followed by the forces."""

    def __init__(self, count: int, shown: int = _MOTION_ENTRIES + _FORCE_ENTRIES) -> None:
        self._shown = shown
        self.robots = Robots("ant.xml", count, _FRAME_SKIP, edit=sense_contacts)
        self.steps_per_second = 1 / self.robots.control_seconds

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        ratio = contexts / _STOCK_DENSITY
        self.robots.scale(ids, {"body_mass": ratio, "body_inertia": ratio[:, :, None]})

    def reset(self, ids: Array, rng: Generator) -> Array:
        robots = self.robots
        offsets = rng.uniform(-0.1, 0.1, (len(ids), robots.model.nq))
        robots.reset(ids, offsets, rng.normal(0, 0.1, (len(ids), robots.model.nv)))
        return self._sense(ids)[:, : self._shown]

    def step(self, ids: Array, actions: Array) -> Outcome:
        velocity, unstable = self.robots.step(ids, actions)
        sensed = self._sense(ids)
        observations = sensed[:, : self._shown]
        height, forces = sensed[:, 0], sensed[:, -_FORCE_ENTRIES:]
        costs = 0.5 * np.square(actions).sum(axis=1) + 0.0005 * np.square(forces).sum(axis=1)
        upright = (_UPRIGHT_HEIGHTS[0] <= height) & (height <= _UPRIGHT_HEIGHTS[1])
        info = {"distance": self.robots.qpos[ids, 0]}
        return Outcome(observations, velocity + 1 - costs, unstable | ~upright, unstable, info)

    def picture(self) -> Array:
        return self.robots.picture(0)

    def state_dict(self) -> dict[str, Any]:
        return self.robots.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.robots.load_state_dict(state)

    def _sense(self, ids: Array) -> Array:
        forces = self.robots.contact_forces(ids)
        return np.concatenate([self.robots.qpos[ids, 2:], self.robots.qvel[ids], forces], axis=1)

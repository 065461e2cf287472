"""Gymnasium's Pendulum-v1, batched, with its physical constants and its actuator as the context."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Contexts, ContextTask, linear_axis
from transferbench import UsageError
from transferbench.control import Outcome, Simulator
from transferbench.control.canvas import BLACK, BLUE, Canvas
from transferbench.control.simulator import Array

_TIME_STEP = 0.05
_MOST_TORQUE = 2.0
_MOST_SPIN = 8.0


@dataclass(frozen=True, kw_only=True)
class Pendulum(ContextTask):
    """`actuator` multiplies the torque, so that −1 inverts it.

    Gymnasium's context is (10, 1, 1, 1). Gravity, mass and length are a fifth off those values in
    training, and up to two fifths in tests.
    """

    train_contexts: Contexts = tuple(product((8.0, 12.0), (0.8, 1.2), (0.8, 1.2), (-1.0, 1.0)))
    test_axes: tuple[tuple[float, ...], ...] = (
        linear_axis(6, 14, 5),
        linear_axis(0.6, 1.4, 5),
        linear_axis(0.6, 1.4, 5),
        (-1.0, 1.0),
    )
    divisor: tuple[float, ...] = (12.0, 1.2, 1.2, 1.0)

    observation_size = 3
    action_size = 1

    @property
    def variables(self) -> tuple[str, ...]:
        return ("gravity", "mass", "length", "actuator")

    def check_context(self, values: Any, name: str) -> Array:
        context = super().check_context(values, name)
        if (context[1:3] <= 0).any():
            raise UsageError(
                f"{name}: mass and length must be above 0, not {context[1:3].tolist()}."
            )
        return context

    def simulator(self, count: int) -> Simulator:
        return PendulumSimulator(count)


class PendulumSimulator(Simulator):
    """Angles count anticlockwise from upright."""

    steps_per_second = 1 / _TIME_STEP

    def __init__(self, count: int) -> None:
        self.angles, self.spins = np.zeros((2, count))
        self.contexts = np.ones((count, 4))

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self.contexts[ids] = contexts

    def reset(self, ids: Array, rng: Generator) -> Array:
        self.angles[ids], self.spins[ids] = rng.uniform((-np.pi, -1), (np.pi, 1), (len(ids), 2)).T
        return self._observe(ids)

    def step(self, ids: Array, actions: Array) -> Outcome:
        gravity, mass, length, actuator = self.contexts[ids].T
        angles, spins = self.angles[ids], self.spins[ids]
        torques = _MOST_TORQUE * actuator * actions[:, 0]
        from_upright = (angles + np.pi) % (2 * np.pi) - np.pi
        costs = from_upright**2 + 0.1 * spins**2 + 0.001 * torques**2
        # A uniform rod, whose moment of inertia about its end is mass · length² / 3.
        spin_rates = 1.5 * gravity / length * np.sin(angles) + 3 * torques / (mass * length**2)
        self.spins[ids] = spins = (spins + _TIME_STEP * spin_rates).clip(-_MOST_SPIN, _MOST_SPIN)
        self.angles[ids] = angles + _TIME_STEP * spins
        return Outcome.of(self._observe(ids), -costs)

    def place(self, ids: Array, states: Array) -> Array:
        """A state is an observation: the angle's cosine and sine, and its rate."""
        self.angles[ids], self.spins[ids] = np.arctan2(states[:, 1], states[:, 0]), states[:, 2]
        return self._observe(ids)

    def _observe(self, ids: Array) -> Array:
        angles = self.angles[ids]
        return np.column_stack([np.cos(angles), np.sin(angles), self.spins[ids]])

    def picture(self) -> Array:
        angle, length = self.angles[0], self.contexts[0, 2]
        canvas = Canvas(max(1.6, 1.1 * length))
        canvas.rod(
            (0, 0), (-length * np.sin(angle), length * np.cos(angle)), 8 * canvas.pixel, BLUE
        )
        canvas.disc((0, 0), 4 * canvas.pixel, BLACK)
        return canvas.image

"""CartPole with a continuous force, whose physical constants are the context."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Contexts, ContextTask, linear_axis
from transferbench import setting
from transferbench.control import Outcome, Simulator
from transferbench.control.canvas import BLACK, BLUE, GREY, ORANGE, Canvas
from transferbench.control.simulator import Array

_TIME_STEP = 0.02
_TRACK_LIMIT = 2.4
_ANGLE_LIMIT = np.radians(12)


@dataclass(frozen=True, kw_only=True)
class CartPole(ContextTask):
    """`length` is half the pole's length, as in Gymnasium."""

    train_contexts: Contexts = tuple((9.8, 1.0, 0.1, length, 10.0) for length in (1.0, 4.0, 6.0))
    test_axes: tuple[tuple[float, ...], ...] = (
        (9.8,),
        (1.0,),
        (0.1,),
        linear_axis(0.1, 10, 301),
        (10.0,),
    )
    divisor: tuple[float, ...] = (9.8, 1.0, 0.1, 6.0, 10.0)
    horizon: int = setting(500, at_least=1, at_most=100_000)

    observation_size = 4
    action_size = 1
    positive_contexts = True

    @property
    def variables(self) -> tuple[str, ...]:
        return ("gravity", "cart_mass", "pole_mass", "length", "force")

    def simulator(self, count: int) -> Simulator:
        return CartPoleSimulator(count)


class CartPoleSimulator(Simulator):
    steps_per_second = 1 / _TIME_STEP

    def __init__(self, count: int) -> None:
        self.states = np.zeros((count, 4))
        self.contexts = np.ones((count, 5))

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self.contexts[ids] = contexts

    def reset(self, ids: Array, rng: Generator) -> Array:
        return self.place(ids, rng.uniform(-0.05, 0.05, (len(ids), 4)))

    def step(self, ids: Array, actions: Array) -> Outcome:
        gravity, cart_mass, pole_mass, length, force = self.contexts[ids].T
        _, velocity, angle, spin = self.states[ids].T
        mass, sin, cos = cart_mass + pole_mass, np.sin(angle), np.cos(angle)
        push = (force * actions[:, 0] + pole_mass * length * spin**2 * sin) / mass
        spin_rate = (gravity * sin - push * cos) / (length * (4 / 3 - pole_mass * cos**2 / mass))
        acceleration = push - pole_mass * length * spin_rate * cos / mass
        self.states[ids] += _TIME_STEP * np.stack([velocity, acceleration, spin, spin_rate], axis=1)
        states = self.states[ids]
        fallen = (np.abs(states[:, 0]) > _TRACK_LIMIT) | (np.abs(states[:, 2]) > _ANGLE_LIMIT)
        return Outcome.of(states, np.ones(len(ids)), fallen)

    def place(self, ids: Array, states: Array) -> Array:
        self.states[ids] = states
        return self.states[ids]

    def picture(self) -> Array:
        """The view widens to hold a long pole."""
        (x, _, angle, _), pole = self.states[0], 2 * self.contexts[0, 3]
        half_width = max(_TRACK_LIMIT + 0.6, 0.7 * pole)
        canvas, ground = Canvas(half_width), -0.75 * half_width
        tip = (x + pole * np.sin(angle), ground + pole * np.cos(angle))
        canvas.box((0, ground), (half_width, canvas.pixel), GREY)
        canvas.box((0, ground), (_TRACK_LIMIT, canvas.pixel), BLACK)
        canvas.box((x, ground), (20 * canvas.pixel, 10 * canvas.pixel), BLUE)
        canvas.rod((x, ground), tip, 3 * canvas.pixel, ORANGE)
        return canvas.image

"""The goal-world of the paper's theorem A.5, in the plane: reach a goal that the context names."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Contexts, ContextTask, linear_axis
from transferbench import setting
from transferbench.control import Outcome, Simulator
from transferbench.control.canvas import BLUE, GREY, ORANGE, Canvas
from transferbench.control.simulator import Array


@dataclass(frozen=True, kw_only=True)
class GoalWorld(ContextTask):
    """A point starts at the origin, and moves `stride` a step in its action's direction.

    Coming strictly within `reach` strides of the goal pays 1 and ends the episode.
    """

    train_contexts: Contexts = ((4.0, 0.0), (0.0, 4.0), (-4.0, 0.0), (0.0, -4.0))
    test_axes: tuple[tuple[float, ...], ...] = (linear_axis(-6, 6, 13),) * 2
    divisor: tuple[float, ...] = (4.0, 4.0)
    horizon: int = setting(50, at_least=1, at_most=100_000)
    stride: float = setting(1.0, above=0)
    reach: int = setting(1, at_least=1)

    observation_size = 2
    action_size = 2
    deterministic = True

    @property
    def variables(self) -> tuple[str, ...]:
        return ("goal_x", "goal_y")

    def simulator(self, count: int) -> Simulator:
        return GoalSimulator(count, self.stride, self.reach * self.stride)


class GoalSimulator(Simulator):
    def __init__(self, count: int, stride: float, radius: float) -> None:
        self.points, self.goals = np.zeros((2, count, 2))
        self._stride, self._radius = stride, radius

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self.goals[ids] = contexts

    def reset(self, ids: Array, rng: Generator) -> Array:
        return self.place(ids, np.zeros((len(ids), 2)))

    def step(self, ids: Array, actions: Array) -> Outcome:
        angles = np.arctan2(actions[:, 1], actions[:, 0], dtype=float)
        self.points[ids] += self._stride * np.column_stack([np.cos(angles), np.sin(angles)])
        arrived = np.linalg.norm(self.points[ids] - self.goals[ids], axis=1) < self._radius
        return Outcome.of(self.points[ids], arrived.astype(float), arrived)

    def place(self, ids: Array, states: Array) -> Array:
        self.points[ids] = states
        return self.points[ids]

    def picture(self) -> Array:
        """The view widens to hold the goal and the point."""
        half_width = max(6, *np.abs(self.goals[0]), *np.abs(self.points[0])) + 2 * self._radius
        canvas = Canvas(half_width)
        canvas.box((0, 0), (half_width, canvas.pixel), GREY)
        canvas.box((0, 0), (canvas.pixel, half_width), GREY)
        canvas.disc(self.goals[0], self._radius, ORANGE)
        canvas.disc(self.points[0], 6 * canvas.pixel, BLUE)
        return canvas.image

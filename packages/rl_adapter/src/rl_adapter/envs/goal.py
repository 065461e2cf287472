"""The goal-world of the paper's theorem A.5, in the plane: reach a goal that the context names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Array, Contexts, ContextTask, Simulator, evenly
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class GoalWorld(ContextTask):
    """A point starts at the origin, and moves `stride` a step in its action's direction.

    Coming strictly within `reach` strides of the goal pays 1 and ends the episode.
    """

    train_contexts: Contexts = ((4.0, 0.0), (0.0, 4.0), (-4.0, 0.0), (0.0, -4.0))
    test_axes: tuple[tuple[float, ...], ...] = (evenly(-6, 6, 13),) * 2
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
        self._points, self._goals = np.zeros((2, count, 2))
        self._stride, self._radius = stride, radius

    def reset(self, ids: Array, contexts: Array, rng: Generator, visit: int | None = None) -> Array:
        self._goals[ids] = contexts
        return self.place(ids, np.zeros((len(ids), 2)))

    def step(self, ids: Array, actions: Array) -> tuple[Array, Array, Array]:
        angles = np.arctan2(actions[:, 1], actions[:, 0], dtype=float)
        self._points[ids] += self._stride * np.column_stack([np.cos(angles), np.sin(angles)])
        arrived = np.linalg.norm(self._points[ids] - self._goals[ids], axis=1) < self._radius
        return self._points[ids], arrived.astype(float), arrived

    def place(self, ids: Array, states: Array) -> Array:
        self._points[ids] = states
        return self._points[ids]

    def state_dict(self) -> dict[str, Any]:
        return {"points": self._points, "goals": self._goals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._points[:], self._goals[:] = state["points"], state["goals"]

"""One copy of a task family, as a Gymnasium environment."""

from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from meta_rl.family import Array, TaskFamily
from transferbench.errors import unknown

_ONLY = np.zeros(1, dtype=int)
_LARGEST = float(np.finfo(np.float32).max)


class FamilyEnv(gymnasium.Env[Array, Array]):
    """A task that `reset(options={"task": ...})` has set holds until another is set.

    Until then, the first reset and each seeded one draw a task from `split`.
    """

    def __init__(
        self, family: str, split: str = "source", horizon: int = 200, render_mode: None = None
    ) -> None:
        self.family: TaskFamily = resolve_name(family)(horizon=horizon)
        if split not in self.family.splits:
            raise unknown("split", split, self.family.splits)
        self.observation_space = Box(-_LARGEST, _LARGEST, (self.family.observation_size,))
        self.action_space = Box(-1.0, 1.0, (self.family.action_size,))
        self._split = split
        self._simulator = self.family.simulator(1)
        self._task: Array | None = None
        self._chosen = False
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        # Drawn even when unused, so that a seed gives the same starting pose whatever the task.
        (drawn,) = self.family.draw_tasks(1, self._split, self.np_random)
        if options and "task" in options:
            self._task, self._chosen = self.family.parse_task(options["task"]), True
        elif self._task is None or (seed is not None and not self._chosen):
            self._task = drawn
        self._simulator.set_tasks(_ONLY, self._task[None])
        self._steps = 0
        (observation,) = self._simulator.reset(_ONLY, self.np_random)
        return observation.astype(np.float32), {"task": self._task.copy()}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action, dtype=float).reshape(1, self.family.action_size)
        outcome = self._simulator.step(_ONLY, actions)
        self._steps += 1
        return (
            outcome.observation[0].astype(np.float32),
            float(outcome.reward[0]),
            bool(outcome.terminated[0]),
            self._steps >= self.family.horizon,
            {name: float(values[0]) for name, values in outcome.info.items()},
        )

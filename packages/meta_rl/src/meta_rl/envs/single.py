"""One copy of a task family, as a Gymnasium environment."""

from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from meta_rl.family import Array, TaskFamily
from transferbench.errors import UsageError, unknown

_ONLY = np.zeros(1, dtype=int)
_LARGEST = float(np.finfo(np.float32).max)


class FamilyEnv(gymnasium.Env[Array, Any]):
    """A task that `reset(options={"task": ...})` has set holds until another is set.

    Until then, the first reset and each seeded one draw a task from `split`. The option
    `schedule`, a list of (task, steps) pairs, switches tasks within that one episode. `settings`
    are the family's.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, family: str, split: str = "source", render_mode: str | None = None, **settings: Any
    ) -> None:
        kind: type[TaskFamily] = resolve_name(family)
        for name in settings.keys() - set(kind.setting_names()):
            raise unknown("setting", name, kind.setting_names())
        self.family = kind.from_values(settings)
        if split not in self.family.splits:
            raise unknown("split", split, self.family.splits)
        actions = self.family.action_size
        self.action_space = Discrete(actions) if kind.discrete else Box(-1.0, 1.0, (actions,))
        self.observation_space = Box(-_LARGEST, _LARGEST, (self.family.observation_size,))
        self._split, self.render_mode = split, render_mode
        self._simulator = self.family.simulator(1)
        self.metadata = {**self.metadata, "render_fps": self._simulator.steps_per_second}
        self._task: Array | None = None
        self._switches: dict[int, Array] = {}
        self._chosen = False
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        family, options = self.family, options or {}
        # Drawn even when unused, so that a seed gives the same starting pose whatever the task.
        (drawn,) = family.draw_tasks(1, self._split, self.np_random)
        if "task" in options:
            self._task, self._chosen = family.parse_task(options["task"]), True
        elif self._task is None or (seed is not None and not self._chosen):
            self._task = drawn
        self._switches = {0: self._task}
        if "schedule" in options:
            self._switches = family.switches("schedule", options["schedule"], family.parse_task)
        self._simulator.set_tasks(_ONLY, self._switches[0][None])
        self._steps = 0
        (observation,) = self._simulator.reset(_ONLY, self.np_random)
        return observation.astype(np.float32), {"task": self._switches[0].copy()}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        size = self.family.action_size
        if self.family.discrete:
            if not self.action_space.contains(action):
                raise UsageError(f"action must be a whole number below {size}, not {action!r}.")
            action = np.eye(size)[action]
        if self._steps and self._steps in self._switches:
            self._simulator.set_tasks(_ONLY, self._switches[self._steps][None])
        outcome = self._simulator.step(_ONLY, np.asarray(action, dtype=float).reshape(1, size))
        self._steps += 1
        info = {"unstable": outcome.unstable, **outcome.info}
        return (
            outcome.observation[0].astype(np.float32),
            float(outcome.reward[0]),
            bool(outcome.terminated[0]),
            self._steps >= self.family.horizon,
            {name: values[0].item() for name, values in info.items()},
        )

    def render(self) -> Any:
        return self._simulator.picture() if self.render_mode == "rgb_array" else None

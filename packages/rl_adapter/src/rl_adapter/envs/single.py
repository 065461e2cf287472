"""One copy of a contextual task, as a Gymnasium environment."""

from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from rl_adapter.task import Array, ContextTask
from transferbench import UsageError
from transferbench.errors import unknown

_ONLY = np.zeros(1, dtype=int)
_LARGEST = float(np.finfo(np.float32).max)


class ContextEnv(gymnasium.Env[dict[str, Array], Array]):
    """Keyword arguments are the task's settings.

    Plain resets follow the training order, which a seed restarts. The options `context` (raw
    values) and `state` apply to one episode. The observed context is the one that networks see.
    """

    def __init__(self, task: str, render_mode: None = None, **settings: Any) -> None:
        task_class: type[ContextTask] = resolve_name(task)
        for name in settings:
            if name not in task_class.setting_names():
                raise unknown("setting", name, task_class.setting_names())
        plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in settings.items()}
        self.task = task_class.from_values(plain)
        sizes = {"obs": self.task.observation_size, "context": self.task.context_size}
        space: Any = Dict({name: Box(-_LARGEST, _LARGEST, (n,)) for name, n in sizes.items()})
        self.observation_space = space
        self.action_space = Box(-1.0, 1.0, (self.task.action_size,))
        self._simulator = self.task.simulator(1)
        self._episodes = self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        task, options = self.task, options or {}
        if seed is not None:
            self._episodes = 0
        if "context" in options:
            context, visit = task.check_context(options["context"], "context"), None
        else:
            context, _ = task.training_episode(self._episodes, self.np_random)
            visit = self._episodes % task.visits
            self._episodes += 1
        observations = self._simulator.reset(_ONLY, context[None], self.np_random, visit)
        if "state" in options:
            observations = self._simulator.place(_ONLY, self._check_state(options["state"]))
        # Distractors and noise draw from a stream of their own, to leave trajectories as they are.
        blur_rng = np.random.default_rng(self.np_random.integers(2**63))
        self._seen = task.network_input(context[None], blur_rng, training=True)[0]
        self._steps = 0
        return self._observe(observations), {"context": context}

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        actions = np.clip(np.asarray(action, dtype=float).reshape(1, self.task.action_size), -1, 1)
        observations, rewards, terminations = self._simulator.step(_ONLY, actions)
        self._steps += 1
        out_of_time = self._steps >= self.task.horizon
        terminated = bool(terminations[0]) or (out_of_time and self.task.horizon_is_terminal)
        info = {
            name: float(value[0]) for name, value in self._simulator.measurements(_ONLY).items()
        }
        return self._observe(observations), float(rewards[0]), terminated, out_of_time, info

    def _observe(self, observations: Array) -> dict[str, Array]:
        return {"obs": observations[0].astype(np.float32), "context": self._seen.copy()}

    def _check_state(self, values: Any) -> Array:
        state = np.asarray(values, dtype=float).reshape(1, -1)
        if state.size != self.task.observation_size or not np.isfinite(state).all():
            size = self.task.observation_size
            raise UsageError(f"state must be {size} finite number(s), not {values!r}.")
        return state

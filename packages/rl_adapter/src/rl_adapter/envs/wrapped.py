"""Any Gymnasium environment with a context, as a task of the suite."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.random import Generator

from rl_adapter.simulator import Simulator
from rl_adapter.task import ContextTask
from transferbench import UsageError
from transferbench.control.simulator import Array


@dataclass(frozen=True, kw_only=True)
class GymTask(ContextTask, ABC):
    """The environment takes its context in `reset(seed=..., options={"context": values})`.

    It must repeat itself given the seed, the context and the actions: that is how an episode under
    way is resumed. An episode that it truncates before `horizon` counts as terminated.
    """

    @abstractmethod
    def make_env(self) -> gymnasium.Env:
        """Its actions are a `Box`. So is its observation, or that dictionary's entry `obs`."""

    def simulator(self, count: int) -> Simulator:  # type: ignore[override]
        return GymSimulator(self, count)

    def native_action_space(self) -> gymnasium.Space[Any]:
        with self.make_env() as env:
            space = env.action_space
        return space

    def prepare(self) -> dict[str, str]:
        with self.make_env() as env:
            seen, actions = env.observation_space, env.action_space
        seen = seen.spaces.get("obs", seen) if isinstance(seen, Dict) else seen
        for name, space in {"observation_size": seen, "action_size": actions}.items():
            if not isinstance(space, Box) or space.shape != (getattr(self, name),):
                raise UsageError(
                    f"{name} is {getattr(self, name)}, and the environment has {space}."
                )
        if isinstance(actions, Box) and not actions.is_bounded():
            raise UsageError(f"the environment's actions must be bounded, and are {actions}.")
        return {}


class GymSimulator(Simulator):
    def __init__(self, task: GymTask, count: int) -> None:
        self._envs: list[Any] = [task.make_env() for _ in range(count)]
        self._horizon = task.horizon
        self._episodes: dict[int, dict[str, Any]] = {}

    def reset(self, ids: Array, contexts: Array, rng: Generator, visit: int | None = None) -> Array:
        starts = zip(
            ids.tolist(), rng.integers(2**31, size=len(ids)).tolist(), contexts, strict=True
        )
        return np.array([self._start(*start) for start in starts])

    def step(self, ids: Array, actions: Array) -> tuple[Array, Array, Array]:
        steps = map(self._step, ids.tolist(), actions)
        observations, rewards, ended = map(np.array, zip(*steps, strict=True))
        return observations, rewards, ended

    def _start(self, index: int, seed: int, context: Array) -> Array:
        self._episodes[index] = {"seed": seed, "context": context.copy(), "actions": []}
        return _state(self._envs[index].reset(seed=seed, options={"context": context.copy()})[0])

    def _step(self, index: int, action: Array) -> tuple[Array, float, bool]:
        env, taken = self._envs[index], self._episodes[index]["actions"]
        taken.append(action.astype(float))
        space = env.action_space
        scaled = space.low + (taken[-1] + 1) / 2 * (space.high - space.low)
        observation, reward, terminated, truncated, _ = env.step(scaled.astype(space.dtype))
        cut_short = truncated and len(taken) < self._horizon
        return _state(observation), float(reward), bool(terminated or cut_short)

    def state_dict(self) -> dict[str, Any]:
        episodes = self._episodes.items()
        return {str(i): {**log, "actions": np.array(log["actions"])} for i, log in episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for index, episode in state.items():
            self._start(int(index), episode["seed"], episode["context"])
            for action in episode["actions"]:
                self._step(int(index), action)


def _state(observation: Any) -> Array:
    return np.array(observation["obs"] if isinstance(observation, dict) else observation, float)

"""Copies of a Gymnasium environment, stepped one by one, as a batched simulator."""

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from transferbench.control.simulator import Array, Outcome, Simulator
from transferbench.errors import UsageError

MOST_OBSERVED_NUMBERS = 10_000
_SUCCESS_KEYS = ("success", "is_success")


def observation_size(space: gymnasium.Space[Any]) -> int:
    """The length of `flat_observation`."""
    if isinstance(space, spaces.Dict) and "obs" in space.spaces:
        space = space["obs"]
    if not space.is_np_flattenable:
        raise UsageError(f"the environment's observations must have a fixed size, and are {space}.")
    if (size := spaces.flatdim(space)) > MOST_OBSERVED_NUMBERS:
        raise UsageError(
            f"the environment's observations hold {size:,} numbers, and the limit is "
            f"{MOST_OBSERVED_NUMBERS:,}. No method here learns from pictures."
        )
    return size


def action_size(space: gymnasium.Space[Any]) -> int:
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise UsageError(f"the environment's actions must be a Box or Discrete, and are {space}.")
    if isinstance(space, spaces.Box) and not space.is_bounded():
        raise UsageError(f"the environment's actions must be bounded, and are {space}.")
    return spaces.flatdim(space)


def flat_observation(space: gymnasium.Space[Any], observation: Any) -> Array:
    """One row of numbers, in which discrete parts are one-hot.

    Of a dictionary with the entry `obs`, only that is kept, since the rest may tell the context.
    """
    if isinstance(space, spaces.Dict) and "obs" in space.spaces:
        space, observation = space["obs"], observation["obs"]
    if not isinstance(space, spaces.Box):
        observation = spaces.flatten(space, observation)
    return np.array(observation, float).ravel()


def time_limit(env: gymnasium.Env) -> int | None:
    """The steps after which the environment's `TimeLimit` ends an episode, if it has one."""
    name = "_max_episode_steps"
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


class GymSimulator(Simulator):
    """Each environment takes its context in `reset(seed=..., options={"context": values})`.

    One that has a method `set_context(values)` can also take it in mid-episode. The saved state is
    a log of each episode under way, which loading plays again. So an environment must repeat itself
    given the seed, the contexts and the actions.
    """

    def __init__(self, make_env: Callable[[], gymnasium.Env], count: int) -> None:
        self._make_env, self._envs = make_env, [make_env() for _ in range(count)]
        for env in self._envs:
            weakref.finalize(self, env.close)
        first = self._envs[0]
        self._observations, self._actions = first.observation_space, first.action_space
        self.steps_per_second = first.metadata.get("render_fps") or self.steps_per_second
        self._contexts: dict[int, Array] = {}
        self._awaits_context: set[int] = set()
        self._logs: dict[int, dict[str, Any]] = {}

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self._contexts.update(zip(ids.tolist(), np.array(contexts, float), strict=True))
        self._awaits_context.update(ids.tolist())

    def reset(self, ids: Array, rng: Generator) -> Array:
        seeds = rng.integers(2**31, size=len(ids))
        return np.array(list(map(self._start, ids.tolist(), seeds.tolist())))

    def step(self, ids: Array, actions: Array) -> Outcome:
        steps = map(self._step, ids.tolist(), actions)
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        info = {"truncated": np.array(truncated, bool)}
        for key in _SUCCESS_KEYS:
            if any(key in each for each in infos):
                info["success"] = np.array([each.get(key, False) for each in infos], bool).ravel()
        return Outcome.of(
            np.array(observations), np.array(rewards), np.array(terminated, bool), **info
        )

    def _start(self, index: int, seed: int) -> Array:
        context = self._contexts[index]
        self._awaits_context.discard(index)
        self._logs[index] = {"seed": seed, "context": context, "actions": [], "switches": {}}
        observation, _ = self._envs[index].reset(seed=seed, options={"context": context.copy()})
        return flat_observation(self._observations, observation)

    def _step(self, index: int, action: Array) -> tuple[Array, float, Any, Any, dict[str, Any]]:
        env, log = self._envs[index], self._logs[index]
        if index in self._awaits_context:
            if not env.has_wrapper_attr("set_context"):
                raise UsageError("this environment cannot change its context in mid-episode.")
            env.get_wrapper_attr("set_context")(self._contexts[index].copy())
            log["switches"][len(log["actions"])] = self._contexts[index]
            self._awaits_context.remove(index)
        log["actions"].append(action := action.astype(float))
        observation, reward, terminated, truncated, info = env.step(self._native(action))
        observation = flat_observation(self._observations, observation)
        return observation, float(reward), terminated, truncated, info

    def _native(self, action: Array) -> Any:
        space: Any = self._actions
        if isinstance(space, spaces.Discrete):
            return int(space.start + action.argmax())
        share = (action.reshape(space.shape) + 1) / 2
        return (space.low + share * (space.high - space.low)).astype(space.dtype)

    def picture(self) -> Array:
        env = self._envs[0]
        if "rgb_array" not in env.unwrapped.metadata.get("render_modes", ()):
            raise UsageError(f"{env.unwrapped} draws no pictures, so there is nothing to film.")
        env.unwrapped.render_mode = "rgb_array"
        try:
            return np.asarray(env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise UsageError(f"the environment cannot draw here: {error}") from None

    def state_dict(self) -> dict[str, Any]:
        episodes = {
            str(index): log | {"actions": np.array(log["actions"]), "switches": {**log["switches"]}}
            for index, log in self._logs.items()
        }
        return episodes | {"awaited": {i: self._contexts[i] for i in sorted(self._awaits_context)}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key in filter(str.isdigit, state):
            index, log = int(key), state[key]
            self.set_contexts(np.array([index]), log["context"][None])
            self._start(index, log["seed"])
            for age, action in enumerate(log["actions"]):
                if age in log.get("switches", ()):  # Format 1 knew no switches.
                    self.set_contexts(np.array([index]), log["switches"][age][None])
                self._step(index, action)
        for index, context in state.get("awaited", {}).items():
            self.set_contexts(np.array([index]), context[None])

    def __reduce__(self) -> tuple[Any, ...]:
        """Many environments, such as MuJoCo's, forget their state when they are pickled."""
        return type(self), (self._make_env, len(self._envs)), self.state_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.load_state_dict(state)

"""A Gymnasium environment that takes a context, as a task of the suite."""

import warnings
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
from gymnasium.spaces import Discrete

from rl_adapter.envs.carl_contexts import CarlContexts, carl_features
from rl_adapter.envs.probing import ignored_variables, reads_context
from rl_adapter.task import ContextTask
from transferbench import UsageError, setting
from transferbench.control import Simulator, gym_simulator


class _Description(NamedTuple):
    observations: gymnasium.Space[Any]
    actions: gymnasium.Space[Any]
    time_limit: int | None


@dataclass(frozen=True, kw_only=True)
class GymTask(ContextTask, ABC):
    """The environment takes its context in `reset(seed=..., options={"context": values})`, or is
    one of CARL's, of whose features `variables` names some.

    It must repeat itself given the seed, the context and the actions: that is how an episode under
    way is resumed. Its sizes are read from it, and checked if a subclass states them. With
    `probe_context`, a few short episodes check before any training that the context has an effect.
    """

    probe_context: bool = setting(True, affects_results=False)

    @abstractmethod
    def make_env(self) -> gymnasium.Env:
        """Its actions are a bounded `Box`, or `Discrete`. Its observations are flattened."""

    def _open_env(self) -> gymnasium.Env:
        env = self.make_env()
        is_carls = set(self.variables) <= carl_features(env).keys()
        if is_carls and not env.has_wrapper_attr("set_context"):
            return CarlContexts(env, self.variables)
        return env

    def simulator(self, count: int) -> Simulator:
        return gym_simulator.GymSimulator(self._open_env, count)

    @cached_property
    def _description(self) -> _Description:
        with closing(self.make_env()) as env:
            limit = gym_simulator.time_limit(env)
            return _Description(env.observation_space, env.action_space, limit)

    @cached_property
    def observation_size(self) -> int:  # type: ignore[override]
        return gym_simulator.observation_size(self._description.observations)

    @cached_property
    def action_size(self) -> int:  # type: ignore[override]
        return gym_simulator.action_size(self._description.actions)

    @cached_property
    def discrete(self) -> bool:  # type: ignore[override]
        return isinstance(self._description.actions, Discrete)

    @cached_property
    def version(self) -> int:  # type: ignore[override]
        """Version 1 took the environment's time-out for a termination, if it came before the
        horizon. Tasks where it cannot do so keep their version, and so their stored runs."""
        return 2 if (self._description.time_limit or self.horizon) < self.horizon else 1

    def native_action_space(self) -> gymnasium.Space[Any]:
        return self._description.actions

    def native_observation_space(self) -> gymnasium.Space[Any]:
        return self._description.observations

    def prepare(self) -> dict[str, str]:
        observations, actions, _ = self._description
        for name, space, size in (
            ("observation_size", observations, gym_simulator.observation_size(observations)),
            ("action_size", actions, gym_simulator.action_size(actions)),
        ):
            if (stated := getattr(self, name)) != size:
                raise UsageError(f"{name} is {stated}, and the environment has {space}.")
        if self.probe_context:
            self._probe()
        return {}

    def _probe(self) -> None:
        if not (ignored := ignored_variables(self, self.horizon)):
            return
        with self._open_env() as env:
            # The probe can miss a real effect, such as that of a goal which it never reaches.
            may_matter = isinstance(env, CarlContexts) or reads_context(
                env, self.listed_contexts[0]
            )
        if not may_matter:
            raise UsageError(
                'the environment ignores its context: its reset never reads options["context"], '
                f"and {', '.join(ignored)} changed no observation or reward. Have it read that "
                "option, or name the attributes that vary, in --experiment gymnasium."
            )
        warnings.warn(ignoring(ignored), stacklevel=2)


def ignoring(variables: list[str]) -> str:
    return (
        f"the environment seems to ignore {', '.join(variables)}: other values changed no "
        "observation or reward in a few episodes of random actions. If it takes skill to meet the "
        "effect, set probe_context=false."
    )

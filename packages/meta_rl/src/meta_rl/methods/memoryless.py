"""The two references without memory: one that is not told the task, and one that is."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from torch import nn

from meta_rl.family import Array, Outcome, Simulator, TaskFamily
from meta_rl.networks import Memoryless
from meta_rl.ppo import TrialPPO
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class PPO(TrialPPO):
    """Domain randomisation: it sees only the present state."""

    layers: int = setting(2, at_least=1, at_most=16)

    def policy_core(self, family: TaskFamily) -> nn.Module:
        return Memoryless(self.state_size(family), [self.hidden_size] * self.layers)

    def critic_core(self, family: TaskFamily) -> nn.Module:
        return self.policy_core(family)


@dataclass(frozen=True, kw_only=True)
class Oracle(PPO):
    """Its state includes the task's labels, in training and in testing."""

    def simulator(self, family: TaskFamily, count: int) -> Simulator:
        return Telling(family, count)

    def state_size(self, family: TaskFamily) -> int:
        return family.observation_size + family.label_size


class Telling(Simulator):
    """A family's simulator, with the labels appended to each observation."""

    def __init__(self, family: TaskFamily, count: int) -> None:
        self._family, self._inner = family, family.simulator(count)
        self._labels = np.zeros((count, family.label_size))
        self.steps_per_second = self._inner.steps_per_second

    def set_tasks(self, ids: Array, tasks: Array) -> None:
        self._inner.set_tasks(ids, tasks)
        self._labels[ids] = self._family.labels(tasks)

    def reset(self, ids: Array, rng: Generator) -> Array:
        return np.hstack([self._inner.reset(ids, rng), self._labels[ids]])

    def step(self, ids: Array, actions: Array) -> Outcome:
        outcome = self._inner.step(ids, actions)
        return outcome._replace(observation=np.hstack([outcome.observation, self._labels[ids]]))

    def picture(self) -> Array:
        return self._inner.picture()

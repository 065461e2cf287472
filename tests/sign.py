"""A task family that is small enough to follow by hand."""

from dataclasses import dataclass

import numpy as np

from meta_rl import Outcome, Simulator, TaskFamily


@dataclass(frozen=True, kw_only=True)
class HiddenSign(TaskFamily):
    """Pays the action times a sign that only rewards reveal. The state counts the episode's steps.

    At sign -1, `fate` may end each episode in its first step.
    """

    horizon: int = 3
    fate: str = ""
    observation_size = action_size = 1
    dial_values = (-1, 1)

    def simulator(self, count):
        return SignSimulator(count, self.fate)

    def draw_tasks(self, count, split, rng):
        return np.resize([1.0, -1.0], (count, 1)) * (rng.choice([-1, 1]) if count % 2 else 1)


class SignSimulator(Simulator):
    def __init__(self, count, fate):
        self.signs, self.ages, self.fate = np.ones(count), np.zeros((count, 1)), fate

    def set_tasks(self, ids, tasks):
        self.signs[ids] = tasks[:, 0]

    def reset(self, ids, rng):
        self.ages[ids] = 0
        return self.ages[ids]

    def step(self, ids, actions):
        self.ages[ids] += 1
        reward, doomed = self.signs[ids] * actions[:, 0].clip(-1, 1), self.signs[ids] < 0
        if self.fate == "nan":
            reward[doomed] = np.nan
        return Outcome(self.ages[ids], reward, doomed & (self.fate == "fall"), doomed & False, {})


@dataclass(frozen=True, kw_only=True)
class HiddenButton(HiddenSign):
    discrete, action_size = True, 2

    def simulator(self, count):
        return ButtonSimulator(count, "")


class ButtonSimulator(SignSimulator):
    def step(self, ids, actions):
        return super().step(ids, actions[:, :1] - actions[:, 1:])

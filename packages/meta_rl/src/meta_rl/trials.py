"""Plays a batch of trials side by side. Between episodes the robot resets; task and memory stay."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch.nn.utils import parametrize

from meta_rl.family import Array, Simulator, TaskFamily
from meta_rl.networks import Policy
from meta_rl.scaling import Moments
from transferbench import Trainer

CLOCK_SIZE = 2


@dataclass
class Trials:
    """Arrays `[time, trials, ...]`. A trial that ends early is padded, and `live` is false there.

    `inputs` are state, last action, last reward and last done, as the policy saw them. `sensed`
    is the state and last reward before scaling. `followers` are the scaled states that steps led
    to, before any reset. `clock` is the share of the episode, and of the trial's episodes, gone.
    """

    inputs: Array
    sensed: Array
    followers: Array
    clock: Array
    actions: Array
    rewards: Array
    episode: Array
    ended: Array
    terminated: Array
    unstable: Array
    live: Array

    @classmethod
    def empty(cls, family: TaskFamily, count: int) -> "Trials":
        shape, state = (family.episodes * family.horizon, count), family.observation_size
        sizes = (sum(input_sizes(family)), state + 1, state, CLOCK_SIZE, family.action_size)
        vectors = [np.zeros((*shape, size), np.float32) for size in sizes]
        scalars = [np.zeros(shape, kind) for kind in (float, int, bool, bool, bool, bool)]
        return cls(*vectors, *scalars)

    def returns(self) -> Array:
        """The return of each episode, `[episodes, trials]`."""
        episodes = range(self.episode.max() + 1)
        return np.stack([(self.rewards * (self.episode == k)).sum(axis=0) for k in episodes])


def input_sizes(family: TaskFamily) -> tuple[int, int, int, int]:
    return family.observation_size, family.action_size, 1, 1


@dataclass(frozen=True)
class Player:
    """A policy, with the scales of its observation and reward inputs."""

    family: TaskFamily
    policy: Policy
    moments: Moments
    trainer: Trainer

    def play(self, simulator: Simulator, tasks: Array, rng: Generator, sample: bool) -> Trials:
        """One trial for each of `tasks`. Without `sample`, the policy takes its mean action."""
        with torch.no_grad(), parametrize.cached(), self.trainer.autocast():
            return self._play(simulator, tasks, rng, sample)

    def _play(self, simulator: Simulator, tasks: Array, rng: Generator, sample: bool) -> Trials:
        family, count = self.family, len(tasks)
        trials = Trials.empty(family, count)
        std = self.policy.log_std.exp().cpu().numpy() * sample
        live = np.arange(count)
        simulator.set_tasks(live, tasks)
        sensed = np.column_stack([simulator.reset(live, rng), np.zeros(count)])
        actions, ended = np.zeros((count, family.action_size)), np.zeros(count, bool)
        ages, episode = np.zeros((2, count), int)
        memory = None
        for t in range(len(trials.live)):
            scaled = self.moments.standardise(sensed)
            reward_input = scaled[:, -1:] * (t > 0)
            np.concatenate(
                [scaled[:, :-1], actions, reward_input, ended[:, None]],
                axis=1,
                out=trials.inputs[t],
            )
            means, memory = self.policy(self.trainer.tensor(trials.inputs[t : t + 1]), memory)
            trials.actions[t] = means[0].cpu().numpy() + std * rng.standard_normal(actions.shape)
            actions = trials.actions[t].astype(float)
            if not np.isfinite(actions).all():
                raise FloatingPointError("diverged: the policy's actions are not finite")

            # Only trials still under way cost any physics.
            outcome = simulator.step(live, actions[live])
            trials.live[t, live] = True
            trials.sensed[t] = sensed
            trials.episode[t, live] = episode[live]
            trials.clock[t] = np.column_stack([ages / family.horizon, episode / family.episodes])
            sensed[live] = np.column_stack([outcome.observation, outcome.reward])
            ages[live] += 1
            trials.followers[t] = self.moments.standardise(sensed)[:, :-1]
            trials.rewards[t, live] = outcome.reward
            trials.terminated[t, live] = outcome.terminated
            trials.unstable[t, live] = outcome.unstable
            ended = trials.ended[t] = trials.terminated[t] | (ages >= family.horizon)

            if ended.any():
                episode += ended
                ages[ended] = 0
                live = np.flatnonzero(episode < family.episodes)
                if not len(live):
                    break
                if len(again := live[ended[live]]):
                    sensed[again, :-1] = simulator.reset(again, rng)
        return Trials(**{name: values[: t + 1] for name, values in vars(trials).items()})

"""Rapid Motor Adaptation (Kumar, Fu, Pathak and Malik, RSS 2021, arXiv 2107.04034).

1. PPO trains a base policy on the state and the *extrinsics*, a small embedding of the context.
2. The policy is frozen. An adaptation module learns to regress the extrinsics from the latest
   steps, on trials that the policy plays with the module's own estimates.

A test uses the policy and the module, and never the context.

Departures:
- The module also reads rewards and episode ends, since some tasks differ only in their rewards.
- The base policy does not read the previous action, and has the tanh layers of `oracle`.
- The module runs at every step, where the robot's ran at a tenth of the policy's rate.
- The phases share one budget. The paper's reward terms and curriculum belong to its robot.

Unverified: the module's layers and the sizes of history and extrinsics were not checked against
the paper.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Adam

from meta_rl.learner import PPOLearner
from meta_rl.methods.memoryless import Oracle
from meta_rl.networks import Memoryless, forgetting
from meta_rl.player import Player, collect
from meta_rl.trials import Trials, input_sizes
from transferbench import Learner, Range, Trainer, Update, setting
from transferbench.control import (
    ControlLearner,
    ControlMethod,
    ControlTask,
    Need,
    Part,
    View,
    composed,
)
from transferbench.control.lanes import Lanes
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful

_CHANNELS = 32
_KERNELS_AND_STRIDES = ((8, 4), (5, 1), (5, 1))
_BATCH_ROWS = 256


@dataclass(frozen=True, kw_only=True)
class Teacher(Oracle):
    """The first phase: `oracle`, whose policy gets the context only through the extrinsics."""

    extrinsics_size: int = setting(8, at_least=1, at_most=4096)

    def policy_core(self, family: ControlTask) -> nn.Module:
        return BasePolicy(self, family)

    def critic_core(self, family: ControlTask) -> nn.Module:
        return super().policy_core(family)


@composed
class RMA(ControlMethod):
    """The second phase takes `adaptation_share` of the budget, `adaptation_trials` at a time."""

    history_steps: int = setting(50, at_least=1, at_most=1000, search=(10, 25, 50))
    adaptation_share: float = setting(0.25, above=0, below=1)
    adaptation_lr: float = setting(1e-3, above=0, search=Range(2e-4, 5e-3, log=True))
    adaptation_epochs: int = setting(2, at_least=1, at_most=1000, search=(1, 2, 4))
    adaptation_trials: int = setting(16, at_least=1, at_most=100_000)

    teacher = Part(Teacher)
    needs = Need.TRAINING_CONTEXT | Need.MEMORY

    def check(self, task: ControlTask) -> None:
        super().check(task)
        self.teacher.check(task)

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        return self.teacher.memory_bytes(task, steps)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return RMALearner(self, task, trainer, steps)


class BasePolicy(nn.Module):
    """A core on inputs that begin with the state and the context."""

    def __init__(self, method: Teacher, task: ControlTask) -> None:
        super().__init__()
        self.hidden_size, self.state_size = method.hidden_size, task.observation_size
        self.context_columns = slice(self.state_size, self.state_size + task.context_size)
        hidden = [method.hidden_size] * method.layers
        self.encoder = Memoryless(task.context_size, [method.hidden_size, method.extrinsics_size])
        self.trunk = Memoryless(self.state_size + method.extrinsics_size, hidden)

    def extrinsics(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs[..., self.context_columns])[0]

    def features(self, inputs: Tensor, extrinsics: Tensor) -> Tensor:
        return self.trunk(torch.cat([inputs[..., : self.state_size], extrinsics], dim=-1))[0]

    def forward(self, inputs: Tensor, memory: None = None) -> tuple[Tensor, None]:
        return self.features(inputs, self.extrinsics(inputs)), None


class AdaptationModule(nn.Module):
    """Embeds each step, convolves over time, and returns extrinsics `[rows, size]`.

    It takes histories `[steps, rows, size]` with the newest step first, so that any steps which a
    stride leaves over are the oldest.
    """

    def __init__(self, inputs: int, history_steps: int, extrinsics_size: int) -> None:
        super().__init__()
        self.history_steps = length = history_steps
        self.embedding = Memoryless(inputs, [_CHANNELS, _CHANNELS])
        self.convolutions = nn.Sequential()
        for widest, stride in _KERNELS_AND_STRIDES:
            kernel = min(widest, length)
            self.convolutions.extend([nn.Conv1d(_CHANNELS, _CHANNELS, kernel, stride), nn.ReLU()])
            length = (length - kernel) // stride + 1
        self.head = nn.Linear(_CHANNELS * length, extrinsics_size)

    def forward(self, histories: Tensor) -> Tensor:
        embedded = self.embedding(histories)[0].permute(1, 2, 0)
        return self.head(self.convolutions(embedded).flatten(1)).float()


def histories_at(trials: Trials, rows: Array, history_steps: int) -> Array:
    """What the module read at `rows`. Steps before the start of a trial are zeros."""
    earlier = rows - np.arange(history_steps)[:, None]
    starts = trials.starts[trials.trial[rows]]
    return trials.inputs[np.maximum(earlier, starts)] * (earlier >= starts)[..., None]


class Student(Player):
    """The base policy on estimated extrinsics. Its memory is the history."""

    def __init__(self, learner: "RMALearner", rng: Generator | None = None) -> None:
        teacher = learner.teacher
        super().__init__(teacher.policy, teacher.input_moments, learner.trainer, rng)
        self._module, self._context_size = learner.module, learner.task.context_size

    def inputs(self, view: View) -> tuple[Array, Array]:
        """The teacher's scales have columns for the context, which are filled in and cut out."""
        blank = np.zeros((len(view.step), self._context_size))
        unscaled, inputs = super().inputs(view._replace(context=blank))
        return unscaled, np.delete(inputs, self.policy.core.context_columns, axis=1)

    @torch.no_grad()
    def act_on(self, inputs: Array, new_trial: Array) -> Array:
        latest = self.trainer.tensor(inputs)
        if self.memory is None:
            self.memory = latest.new_zeros(self._module.history_steps, *latest.shape)
        earlier = forgetting(self.memory[:-1], self.trainer.tensor(~new_trial[:, None]))
        self.memory = torch.cat([latest[None], earlier])
        with self.trainer.autocast():
            features = self.policy.core.features(latest, self._module(self.memory))
        with torch.autocast(latest.device.type, enabled=False):
            self._outputs = self.policy.head(features.float())
        return self.policy.act(self._outputs, self._rng)


class RMALearner(ControlLearner):
    """Every evaluation scores the student, so scores mean little until the second phase."""

    def __init__(self, method: RMA, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(task, trainer, told=False)
        self.method, self._steps = method, steps
        self._teacher_steps = max(1, round(steps * (1 - method.adaptation_share)))
        teacher = method.teacher.learner(task, trainer, self._teacher_steps)
        assert isinstance(teacher, PPOLearner)
        self.teacher = teacher
        width = min(method.adaptation_trials, method.teacher.trials)
        self.lanes = Lanes(task, trainer.rngs, width, told=False)
        sizes = (
            sum(input_sizes(task)),
            method.history_steps,
            teacher.policy.core.encoder.hidden_size,
        )
        self.module = trainer.place(AdaptationModule(*sizes))
        self.optimizer = trainer.prepare(Adam(self.module.parameters(), method.adaptation_lr))

    def update(self, step: int) -> Update:
        if step and step + self.teacher.method.batch_steps(self.task) > self._teacher_steps:
            return self.adapt()
        first = self.teacher.update(step)
        if step + first.steps < self._steps:
            return first
        # One batch has used up the budget, and the module must not be left untrained.
        second = self.adapt()
        steps, metrics = first.steps + second.steps, {**first.metrics, **second.metrics}
        return Update(steps, first.updates + second.updates, steps, metrics)

    def adapt(self) -> Update:
        """Play a batch of trials as the student, and regress the extrinsics on them."""
        method, teacher, rng = self.method, self.teacher, self.teacher.rng
        trials = collect(Student(self, rng), self.lanes, teacher.counts["trials"])
        teacher.counts["trials"] += len(trials.contexts)
        targets, steps = self.true_extrinsics(trials.contexts), len(trials.rewards)
        losses = []
        for _ in range(method.adaptation_epochs):
            for rows in np.array_split(rng.permutation(steps), -(-steps // _BATCH_ROWS)):
                histories = self.trainer.tensor(histories_at(trials, rows, method.history_steps))
                with self.trainer.autocast():
                    estimates = self.module(histories)
                loss = (estimates - targets[trials.trial[rows]]).square().mean()
                self.trainer.optimize(loss, self.optimizer)
                losses.append(loss.detach())
        metrics = {"adaptation_loss": torch.stack(losses).mean()}
        return Update(steps=steps, updates=len(losses), env_steps=steps, metrics=metrics)

    @torch.no_grad()
    def true_extrinsics(self, contexts: Array) -> Tensor:
        # The teacher's scales cover the state, the context and the reward, in that order.
        padded = np.pad(contexts, ((0, 0), (self.task.observation_size, 1)))
        inputs = self.trainer.tensor(self.teacher.input_moments.standardise(padded))
        return self.teacher.policy.core.extrinsics(inputs)

    def agent(self) -> Student:
        return Student(self)

    def parts(self) -> Mapping[str, Stateful]:
        parts = self.teacher.parts()
        return {**parts, "adaptation_module": self.module, "adaptation_optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {**self.teacher.model_state(index), "adaptation_module": self.module.state_dict()}

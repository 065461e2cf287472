"""MAML for reinforcement learning (Finn, Abbeel and Levine, ICML 2017, arXiv 1703.03400).

The policy has no memory. In each trial it explores, and then takes a step of REINFORCE on what it
saw, θ' = θ + α ∇ mean(A · log π(a | s)). Training differentiates through that step, so it finds
weights θ from which one step helps most.

Departures:
- A step learns from one episode or a part of one, where the paper's has 20 or more, because every
  method is given the same trial. So its baseline is the mean reward there, and not a fitted one.
- The outer loop is PPO and not TRPO. Its critic is `rl2`'s, and serves training only.
- The outer loss covers the exploring steps too, as in E-MAML (Stadie et al., 2018). Otherwise a
  trial that ends before its first step of REINFORCE would teach nothing.
- σ is learned by the outer loop alone, and the layers are those of `ppo`.

Unverified: this description was not checked against either paper.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from meta_rl.cells import CELLS
from meta_rl.learner import PPOLearner
from meta_rl.methods.memoryless import PPO
from meta_rl.networks import Memoryless, Policy
from meta_rl.player import Player
from meta_rl.trials import CLOCK_SIZE, input_sizes
from transferbench import Learner, Range, Trainer, UsageError, setting
from transferbench.control import ControlTask, Need
from transferbench.control.advantages import discounted_sums
from transferbench.control.simulator import Array
from transferbench.training.memory import parameter_bytes

Weights = list[Tensor]
"""Each layer's matrix and then its bias, all with a leading axis of trials."""


@dataclass(frozen=True, kw_only=True)
class MAML(PPO):
    """A trial has up to `inner_steps` gradient steps, each on a new *support* of explored steps.

    A support ends with its episode, or after `support_steps`. That is by default the horizon, or a
    quarter of it where a trial has only one episode. `inner_gamma` discounts within a support.
    """

    inner_steps: int = setting(1, at_least=1, at_most=20)
    inner_lr: float = setting(0.1, at_least=0, search=Range(0.01, 0.5, log=True))
    inner_gamma: float = setting(0.9, at_least=0, at_most=1, search=(0.5, 0.9, 0.99))
    support_steps: int | None = setting(None, at_least=2, at_most=100_000)

    needs = Need.MEMORY

    @property
    def spans_episodes(self) -> bool:
        return True

    def longest_support(self, task: ControlTask) -> int:
        default = task.horizon if task.episodes > 1 else max(2, task.horizon // 4)
        return min(self.support_steps or default, task.horizon)

    def policy(self, family: ControlTask) -> Policy:
        return AdaptingPolicy(self, family)

    def critic_core(self, family: ControlTask) -> nn.Module:
        return CELLS["lstm"](sum(input_sizes(family)) + CLOCK_SIZE, self.hidden_size)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if self.rollout_steps:
            raise UsageError("maml learns from whole trials, so its rollout_steps must be null.")

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        # Every trial has weights of its own, with a gradient, before and after each inner step.
        copies = 2 * self.trials * parameter_bytes(lambda: self.policy(task))
        return (1 + self.inner_steps) * (super().memory_bytes(task, steps) + copies)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return MAMLLearner(self, task, trainer, steps)


def support_advantages(rewards: Array, support: Array, gamma: float) -> Array:
    """Returns of the rewards less their mean, at unit scale, and zero outside the `support`.

    All are `[time, trials]`. They come divided by the support's length, so a sum gives the mean.
    """
    lengths = np.maximum(support.sum(axis=0), 1)
    centred = (rewards - (rewards * support).sum(axis=0) / lengths) * support
    returns = discounted_sums(centred, np.full(centred.shape, gamma)) * support
    return returns / (np.sqrt(np.square(returns).sum(axis=0) / lengths) + 1e-8) / lengths


class AdaptingPolicy(Policy):
    """Called on whole trials, it repeats their gradient steps, and gradients pass through those."""

    def __init__(self, method: MAML, task: ControlTask) -> None:
        core = Memoryless(task.observation_size, [method.hidden_size] * method.layers)
        super().__init__(core, task, method.initial_log_std)
        self.method, self.longest_support = method, method.longest_support(task)
        self._input_sizes = list(input_sizes(task))

    def initial_weights(self, trials: int) -> Weights:
        parts = [part for layer in (*self.core.layers, self.head) for part in layer.parameters()]
        return [part.expand(trials, *part.shape) for part in parts]

    def outputs(self, weights: Weights, inputs: Tensor) -> Tensor:
        """Means or logits for `inputs`, `[time, trials, size]`, from each trial's own weights."""
        x = inputs[..., : self.core.inputs].transpose(0, 1)
        with torch.autocast(x.device.type, enabled=False):  # bf16 would round small steps away.
            for layer, (matrix, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
                x = torch.baddbmm(bias[:, None], x.tanh() if layer else x, matrix.mT)
        return x.transpose(0, 1)

    def adapted(self, weights: Weights, inputs: Tensor, support: Array) -> Weights:
        """`weights` after a step on the `support`, a mask over all but the last of `inputs`.

        The inputs of each step hold the action and the reward of the step before.
        """
        _, actions, rewards, _ = inputs[1:].split(self._input_sizes, dim=-1)
        paid = rewards[..., 0].cpu().numpy().astype(float)
        advantages = inputs.new_tensor(support_advantages(paid, support, self.method.inner_gamma))

        def objective(weights: Weights) -> Tensor:
            log_probs, _ = self.log_prob_and_entropy(self.outputs(weights, inputs[:-1]), actions)
            return (advantages * log_probs).sum()

        with torch.autocast(inputs.device.type, enabled=False):
            gradients = torch.func.grad(objective)(weights)
        return [w + self.method.inner_lr * g for w, g in zip(weights, gradients, strict=True)]

    def ends_support(self, length: Array, after_reset: Array) -> Array:
        """Whether a gradient step is due before acting, with `length` steps in the support."""
        return (length > 0) & (after_reset | (length >= self.longest_support))

    def forward(self, inputs: Tensor, memory: None = None) -> tuple[Tensor, None]:
        time, after_reset = np.arange(len(inputs))[:, None], inputs[..., -1].cpu().numpy() > 0
        weights, start = self.initial_weights(inputs.shape[1]), np.zeros(inputs.shape[1], int)
        outputs = self.outputs(weights, inputs)
        for _ in range(self.method.inner_steps):
            due = self.ends_support(time - start, after_reset)
            if not due.any():
                break
            end = np.where(due.any(axis=0), due.argmax(axis=0), len(inputs))
            seen = inputs[: end.max() + 1]
            weights = self.adapted(weights, seen, ((start <= time) & (time < end))[: len(seen) - 1])
            later = torch.as_tensor(time >= end, device=inputs.device)[..., None]
            outputs, start = torch.where(later, self.outputs(weights, inputs), outputs), end
        return outputs, None


class AdaptingPlayer(Player):
    """Each lane has separate weights. Even in a test, it explores until its last gradient step."""

    policy: AdaptingPolicy

    def __init__(self, learner: PPOLearner, rng: Generator | None) -> None:
        super().__init__(learner.policy, learner.input_moments, learner.trainer, rng)
        self._support_rng = rng or learner.trainer.new_rngs("evaluation of supports")[0]
        self._weights: Weights = []

    def start(self, repeats: int = 1) -> None:
        self.forget()

    def forget(self) -> None:
        self._weights = []

    @torch.no_grad()
    def act_on(self, inputs: Array, new_trial: Array) -> Array:
        policy, lanes = self.policy, np.arange(len(inputs))
        if not self._weights:
            self._weights = [weight.clone() for weight in policy.initial_weights(len(lanes))]
            self._seen = np.zeros((policy.longest_support + 1, *inputs.shape), np.float32)
            self._lengths, self._steps_taken = np.zeros((2, len(lanes)), int)
        if len(fresh := lanes[new_trial]):
            self._restart_supports(fresh, policy.initial_weights(len(fresh)))
            self._steps_taken[fresh] = 0
        self._seen[self._lengths, lanes] = inputs
        if len(due := lanes[policy.ends_support(self._lengths, inputs[:, -1] > 0)]):
            lengths = self._lengths[due]
            seen = self.trainer.tensor(self._seen[: lengths.max() + 1, due])
            support = np.arange(lengths.max())[:, None] < lengths
            weights = policy.adapted([weight[due] for weight in self._weights], seen, support)
            self._restart_supports(due, weights)
            self._seen[0, due] = inputs[due]
            self._steps_taken[due] += 1
        explores = self._steps_taken < policy.method.inner_steps
        self._lengths += explores
        (self._outputs,) = policy.outputs(self._weights, self.trainer.tensor(inputs[None]))
        drawn = policy.act(self._outputs, self._support_rng)
        if self._rng:
            return drawn
        return np.where(explores[:, None], drawn, policy.act(self._outputs, None))

    def _restart_supports(self, lanes: Array, weights: Weights) -> None:
        self._lengths[lanes] = 0
        for held, weight in zip(self._weights, weights, strict=True):
            held[lanes] = weight


class MAMLLearner(PPOLearner):
    def player(self, rng: Generator | None = None) -> Player:
        return AdaptingPlayer(self, rng)

"""PPO (Schulman et al., 2017) on whole trials. Without memory, it is domain randomisation.

A minibatch is a set of trials, and goes through each network in one call. Padding comes only
after a trial's end, so it never reaches a real step's memory.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam

from meta_rl.advantages import discounted_sums, episode_advantages, trial_advantages
from meta_rl.family import Array, TaskFamily
from meta_rl.networks import Memoryless, Policy, Readout
from meta_rl.scaling import Moments
from meta_rl.trials import Player, Trials
from transferbench import Learner, Method, Trainer, Update, UsageError, setting
from transferbench.interfaces import Scores, Stateful

MOST_BATCH_STEPS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class TrialPPO(Method):
    """What every method of the suite can set. A method adds the cores of its two networks."""

    hidden_size: int = setting(64, at_least=1, at_most=4096)
    trials: int = setting(100, at_least=1, at_most=100_000)
    epochs: int = setting(5, at_least=1, at_most=1000)
    minibatches: int = setting(1, at_least=1)
    lr: float = setting(1e-3, above=0)
    clip: float = setting(0.2, above=0)
    gamma: float = setting(0.99, at_least=0, at_most=1)
    gae_lambda: float = setting(0.95, at_least=0, at_most=1)
    entropy_weight: float = setting(0.0, at_least=0)
    initial_log_std: float = setting(0.0, at_least=-10, at_most=5)
    max_grad_norm: float = setting(0.5, above=0)

    @property
    @abstractmethod
    def has_memory(self) -> bool:
        """With memory, PPO maximises the trial's return; without, each episode's."""

    @abstractmethod
    def policy_core(self, family: TaskFamily) -> nn.Module:
        """Called as `nn.RNN` is, on `Trials.inputs`, and giving `hidden_size` features."""

    @abstractmethod
    def critic_core(self, family: TaskFamily) -> nn.Module:
        """The same, on `Trials.inputs` followed by `Trials.clock`."""

    def check(self, task: TaskFamily) -> None:
        if self.minibatches > self.trials:
            raise UsageError(
                f"minibatches ({self.minibatches}) must be at most trials ({self.trials})."
            )
        steps = max(self.trials, task.test_trials) * task.episodes * task.horizon
        if steps > MOST_BATCH_STEPS:
            raise UsageError(
                f"trials × episodes × horizon is {steps:,} steps a batch, "
                f"and the limit is {MOST_BATCH_STEPS:,}."
            )

    def learner(self, task: TaskFamily, trainer: Trainer, steps: int) -> Learner:
        return PPOLearner(self, task, trainer)


@dataclass(frozen=True, kw_only=True)
class PPO(TrialPPO):
    """The baseline, which sees only the present state."""

    layers: int = setting(2, at_least=1, at_most=16)

    @property
    def has_memory(self) -> bool:
        return False

    def policy_core(self, family: TaskFamily) -> nn.Module:
        return Memoryless(family.observation_size, [self.hidden_size] * self.layers)

    def critic_core(self, family: TaskFamily) -> nn.Module:
        return self.policy_core(family)


class Batch(NamedTuple):
    """Tensors `[time, trials, ...]`."""

    inputs: Tensor
    critic_inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    value_targets: Tensor
    live: Tensor


class PPOLearner(Learner):
    def __init__(self, method: TrialPPO, family: TaskFamily, trainer: Trainer) -> None:
        self.method, self.family, self.trainer = method, family, trainer
        (self.rng,) = trainer.rngs
        hidden, log_std = method.hidden_size, method.initial_log_std
        self.policy = trainer.place(
            Policy(method.policy_core(family), hidden, family.action_size, log_std)
        )
        self.critic = trainer.place(Readout(method.critic_core(family), hidden, 1))
        self.policy_optimizer, self.critic_optimizer = (
            trainer.prepare(Adam(network.parameters(), method.lr, eps=1e-5, fused=True))
            for network in (self.policy, self.critic)
        )
        self.input_moments, self.return_moments = Moments(family.observation_size + 1), Moments()
        self.player = Player(family, self.policy, self.input_moments, trainer)
        self.simulator = family.simulator(method.trials)
        self.test_simulator = family.simulator(family.test_trials * len(family.splits))

    def update(self, step: int) -> Update:
        method = self.method
        tasks = self.family.draw_tasks(method.trials, "source", self.rng)
        trials = self.player.play(self.simulator, tasks, self.rng, sample=True)
        batch = self.prepare(trials)
        self.input_moments.add(trials.sensed[trials.live].astype(float))
        losses = [
            self.learn(Batch(*(column[:, chosen] for column in batch)))
            for _ in range(method.epochs)
            for chosen in np.array_split(self.rng.permutation(method.trials), method.minibatches)
        ]
        metrics = {name: torch.stack([own[name] for own in losses]).mean() for name in losses[0]}
        outcomes = {"return": trials.returns()[-1].mean(), "unstable": trials.unstable.sum()}
        steps = int(trials.live.sum())
        metrics |= {name: torch.tensor(float(value)) for name, value in outcomes.items()}
        return Update(steps=steps, updates=len(losses), env_steps=steps, metrics=metrics)

    @torch.no_grad()
    def prepare(self, trials: Trials) -> Batch:
        tensor, live = self.trainer.tensor, trials.live
        inputs, actions = tensor(trials.inputs), tensor(trials.actions)
        critic_inputs = torch.cat([inputs, tensor(trials.clock)], dim=-1)
        with self.trainer.autocast():
            log_probs = self.policy.log_prob(self.policy(inputs)[0], actions)
        values = self._values(critic_inputs)
        advantages = self._advantages(trials, values)
        standardised = (advantages - advantages[live].mean()) / (advantages[live].std() + 1e-8)
        targets = map(tensor, (standardised, advantages + values, live))
        return Batch(inputs, critic_inputs, actions, log_probs, *targets)

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        method, weights = self.method, batch.live / batch.live.sum()
        with self.trainer.autocast():
            log_probs = self.policy.log_prob(self.policy(batch.inputs)[0], batch.actions)
            values = self.critic(batch.critic_inputs)[0].squeeze(-1)
        log_ratio = (log_probs - batch.log_probs) * batch.live
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - method.clip, 1 + method.clip)
        gain = (torch.minimum(ratio * batch.advantages, clipped * batch.advantages) * weights).sum()
        policy_loss = -gain - method.entropy_weight * self.policy.log_std.sum()
        value_loss = 0.5 * ((values - batch.value_targets).square() * weights).sum()
        self.trainer.optimize(policy_loss, self.policy_optimizer, method.max_grad_norm)
        self.trainer.optimize(value_loss, self.critic_optimizer, method.max_grad_norm)
        kl = ((ratio - 1 - log_ratio) * weights).sum()
        return {
            "policy_loss": policy_loss.detach(),
            "value_loss": value_loss.detach(),
            "kl": kl.detach(),
        }

    def evaluate(self) -> Sequence[Scores]:
        """The policy's mean actions, on fresh tasks from every split."""
        family, (rng,) = self.family, self.trainer.new_rngs("evaluation")
        tasks = np.concatenate(
            [family.draw_tasks(family.test_trials, s, rng) for s in family.splits]
        )
        trials = self.player.play(self.test_simulator, tasks, rng, sample=False)
        returns = trials.returns()
        by_trial = {
            "return": returns[-1],
            **{f"return_episode_{k}": own for k, own in enumerate(returns[:-1], start=1)},
            "unstable_episodes": trials.unstable.sum(axis=0),
        }
        means = {k: v.reshape(len(family.splits), -1).mean(axis=1) for k, v in by_trial.items()}
        return [{s: {k: v[i] for k, v in means.items()} for i, s in enumerate(family.splits)}]

    def parts(self) -> Mapping[str, Stateful]:
        optimizers = {
            "policy_optimizer": self.policy_optimizer,
            "critic_optimizer": self.critic_optimizer,
        }
        return {**self._model(), **optimizers}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {name: part.state_dict() for name, part in self._model().items()}

    def _model(self) -> dict[str, Stateful]:
        names = ("policy", "critic", "input_moments", "return_moments")
        return {name: getattr(self, name) for name in names}

    def _values(self, critic_inputs: Tensor) -> Array:
        with self.trainer.autocast():
            return self.critic(critic_inputs)[0].squeeze(-1).cpu().numpy()

    def _advantages(self, trials: Trials, values: Array) -> Array:
        gamma, lam, live = self.method.gamma, self.method.gae_lambda, trials.live
        # One scale for all tasks: a scale for each would hide which task this is.
        self.return_moments.add(discounted_sums(trials.rewards, gamma * ~trials.ended)[live])
        rewards = trials.rewards / self.return_moments.std
        if self.method.has_memory:
            return trial_advantages(rewards, values, live, gamma, lam)
        follower_values = self._values(self.trainer.tensor(trials.followers))
        ends = {"live": live, "ended": trials.ended, "terminated": trials.terminated}
        return episode_advantages(rewards, values, follower_values, **ends, gamma=gamma, lam=lam)

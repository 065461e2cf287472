"""PPO on whole trials. A minibatch is a set of trials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils import parametrize
from torch.optim import Adam

from meta_rl.memory_plots import memory_plots
from meta_rl.networks import Readout
from meta_rl.player import Player, collect
from meta_rl.trials import Sequences, Trials
from transferbench import Trainer, Update
from transferbench.control import ControlLearner, ControlTask
from transferbench.control.advantages import discounted_sums, estimate_advantages
from transferbench.control.lanes import Lanes
from transferbench.control.scaling import Moments
from transferbench.control.scenarios import Outputs
from transferbench.control.simulator import Array
from transferbench.control.surrogate import clipped_surrogate, explained_variance, set_rate
from transferbench.interfaces import Scores, Stateful

if TYPE_CHECKING:
    from meta_rl.ppo import TrialPPO


class Batch(NamedTuple):
    """A row for each step of `Trials`, and the memories with which each trial began."""

    inputs: Tensor
    critic_inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    values: Tensor
    value_targets: Tensor
    labels: Tensor
    policy_memory: Any
    critic_memory: Any


class Counts(Counter[str]):
    """Counts of events in training."""

    def state_dict(self) -> dict[str, int]:
        return dict(self)

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.clear()
        self.update(state)


class PPOLearner(ControlLearner):
    def __init__(self, method: TrialPPO, task: ControlTask, trainer: Trainer, steps: int) -> None:
        simulator = partial(method.simulator, task)
        super().__init__(task, trainer, told=method.told, simulator=simulator)
        self.method, self.steps = method, steps
        (self.rng,) = trainer.rngs
        self.policy = trainer.place(method.policy(task))
        self.critic = trainer.place(Readout(method.critic_core(task), 1))
        self.policy_optimizer, self.critic_optimizer = (
            trainer.prepare(Adam(network.parameters(), method.lr, eps=1e-5, fused=True))
            for network in (self.policy, self.critic)
        )
        self.input_moments, self.return_moments = Moments(method.state_size(task) + 1), Moments()
        self.counts = Counts()
        self.lanes = Lanes(
            task,
            trainer.rngs,
            method.trials,
            told=method.told,
            simulator=simulator(method.trials),
        )

    def player(self, rng: Generator | None = None) -> Player:
        """The policy as an agent, which explores if it is given `rng`."""
        return Player(self.policy, self.input_moments, self.trainer, rng)

    def collect(self) -> Trials:
        trials = collect(self.player(self.rng), self.lanes, self.counts["trials"])
        if self.task.fixed_contexts is not None:  # The next batch takes up their order from here.
            self.counts["trials"] += len(trials.contexts)
        return trials

    def update(self, step: int) -> Update:
        method = self.method
        trials = self.collect()
        batch = self.prepare(trials)
        self.input_moments.add(trials.unscaled_inputs)
        self.counts["unstable_episodes"] += int(trials.unstable.sum())
        if method.anneal_lr:
            for optimizer in (self.policy_optimizer, self.critic_optimizer):
                set_rate(optimizer, method.lr * (1 - step / self.steps))
        count = len(trials.contexts)
        losses = [
            self.learn(batch, Sequences(trials.starts, trials.lengths, chosen))
            for _ in range(method.epochs)
            for chosen in np.array_split(self.rng.permutation(count), method.minibatches)
        ]
        metrics = {name: torch.stack([loss[name] for loss in losses]).mean() for name in losses[0]}
        metrics["explained_variance"] = explained_variance(batch.values, batch.value_targets)
        metrics |= self.progress(trials)
        steps = len(trials.rewards)
        return Update(steps=steps, updates=len(losses), env_steps=steps, metrics=metrics)

    def progress(self, trials: Trials) -> dict[str, Tensor]:
        """How well the policy did while it explored."""
        return {"return": torch.tensor(trials.totals(trials.rewards)[-1].mean())}

    def memories(self, trials: Trials) -> tuple[Any, Any]:
        """Those with which policy and critic began each of `trials`."""
        return None, None

    @torch.no_grad()
    def prepare(self, trials: Trials) -> Batch:
        tensor = self.trainer.tensor
        inputs, actions = tensor(trials.inputs), tensor(trials.actions)
        critic_inputs = torch.cat([inputs, tensor(trials.clock)], dim=-1)
        policy_memory, critic_memory = self.memories(trials)
        with self.trainer.autocast():
            whole = Sequences(trials.starts, trials.lengths)
            outputs = whole.read_in_order(self.policy, inputs, policy_memory)
        advantages, values = self.estimates(trials, critic_inputs)
        labels = trials.contexts[:, : None if self.method.told_in_training else 0]
        return Batch(
            inputs,
            critic_inputs,
            actions,
            log_probs=self.policy.log_prob_and_entropy(outputs, actions)[0],
            advantages=tensor((advantages - advantages.mean()) / (advantages.std() + 1e-8)),
            values=tensor(values),
            value_targets=tensor(advantages + values),
            labels=tensor(labels)[trials.trial],
            policy_memory=policy_memory,
            critic_memory=critic_memory,
        )

    def estimates(self, trials: Trials, critic_inputs: Tensor) -> tuple[Array, Array]:
        """Each step's advantage, and the critic's value."""
        method, whole = self.method, Sequences(trials.starts, trials.lengths)
        with self.trainer.autocast():
            values = whole.read_in_order(self.critic, critic_inputs)[:, 0].cpu().numpy()
        # One scale for all tasks: a scale for each would hide which task this is.
        self.return_moments.add(discounted_sums(trials.rewards, method.gamma * ~trials.ended))
        rewards = trials.rewards / self.return_moments.std
        stops, final_values = trials.last, np.zeros(len(rewards))
        if not method.spans_episodes:
            stops = trials.ended
            final_values[trials.timeouts] = self.timeout_values(trials, critic_inputs)
        advantages = estimate_advantages(
            rewards, values, stops, final_values, method.gamma, method.gae_lambda
        )
        return advantages, values

    def timeout_values(self, trials: Trials, critic_inputs: Tensor) -> Array:
        """After each time-out, the value of the state before the reset, given the trial so far."""
        timeouts, values = trials.timeouts, np.zeros(len(trials.timeouts))
        clock = trials.clock[timeouts] + [1 / self.task.horizon, 0]
        final = self.trainer.tensor(np.column_stack([trials.final_inputs, clock]))
        # A spare row after each trial, so that its last final input has a place too.
        places = np.arange(len(critic_inputs)) + trials.trial
        spaced = critic_inputs.new_zeros(places[-1] + 2, critic_inputs.shape[1])
        for episode in np.unique(trials.episode[timeouts]):
            chosen = trials.episode[timeouts] == episode
            ends, starts = (
                places[timeouts[chosen]] + 1,
                trials.starts[trials.trial[timeouts[chosen]]],
            )
            spaced[places], spaced[ends] = critic_inputs, final[chosen]
            lengths = ends + 1 - places[starts]
            with self.trainer.autocast():
                read = Sequences(places[starts], lengths).read_in_order(self.critic, spaced)
            values[chosen] = read[lengths.cumsum() - 1, 0].cpu().numpy()
        return values

    def learn(self, batch: Batch, chosen: Sequences) -> dict[str, Tensor]:
        method, rows = self.method, self.trainer.tensor(chosen.rows, torch.long)
        with self.trainer.autocast():
            outputs = chosen.read(self.policy, batch.inputs, batch.policy_memory)
            values = chosen.read(self.critic, batch.critic_inputs, batch.critic_memory)[:, 0]
        log_probs, entropy = self.policy.log_prob_and_entropy(outputs, batch.actions[rows])
        surrogate, drift = clipped_surrogate(
            log_probs - batch.log_probs[rows], batch.advantages[rows], method.clip
        )
        policy_loss = (
            surrogate
            - method.entropy_weight * entropy.mean()
            + method.auxiliary_loss(self.policy.guess(outputs), batch.labels[rows])
        )
        value_loss = 0.5 * (values - batch.value_targets[rows]).square().mean()
        self.trainer.optimize(policy_loss, self.policy_optimizer, method.max_grad_norm)
        self.trainer.optimize(value_loss, self.critic_optimizer, method.max_grad_norm)
        losses = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy.mean()}
        return {name: loss.detach() for name, loss in losses.items()} | drift

    def agent(self) -> Player:
        return self.player()

    def evaluate(self) -> Sequence[Scores]:
        with torch.no_grad(), parametrize.cached():
            (scores,) = super().evaluate()
        return [
            scores | {"training": {"unstable_episodes": float(self.counts["unstable_episodes"])}}
        ]

    def outputs(self, index: int) -> Outputs:
        outputs = super().outputs(index)
        if pictures := memory_plots(self.agent(), self.evaluator):
            outputs.setdefault("plots", []).extend(pictures)
        return outputs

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
        return {name: getattr(self, name) for name in names} | {"tally": self.counts}

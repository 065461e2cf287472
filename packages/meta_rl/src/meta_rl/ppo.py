"""PPO (Schulman et al., 2017) on whole trials. A minibatch is a set of trials."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.optim import Adam

from meta_rl.advantages import discounted_sums, estimate_advantages
from meta_rl.memory_plots import memory_plots
from meta_rl.networks import Policy, Readout
from meta_rl.player import Player, collect
from meta_rl.scaling import Moments
from meta_rl.trials import Sequences, Trials
from transferbench import Learner, Range, Trainer, Update, UsageError, setting
from transferbench.control import ControlLearner, ControlMethod, ControlTask, Simulator
from transferbench.control.lanes import Lanes
from transferbench.control.scenarios import Outputs
from transferbench.control.simulator import Array
from transferbench.interfaces import Scores, Stateful
from transferbench.training.memory import parameter_bytes

MOST_BATCH_STEPS = 10_000_000
# An LSTM keeps about 8 arrays of [steps, units] for its backward pass, and there are two networks.
_ACTIVATION_ARRAYS = 16


@dataclass(frozen=True, kw_only=True)
class TrialPPO(ControlMethod):
    """What every method of the suite can set. A method adds the cores of its two networks."""

    hidden_size: int = setting(64, at_least=1, at_most=4096)
    trials: int = setting(100, at_least=1, at_most=100_000)
    epochs: int = setting(5, at_least=1, at_most=1000)
    minibatches: int = setting(1, at_least=1)
    lr: float = setting(1e-3, above=0, search=Range(2e-4, 5e-3, log=True))
    clip: float = setting(0.2, above=0)
    gamma: float = setting(0.99, at_least=0, at_most=1, search=(0.9, 0.97, 0.99))
    gae_lambda: float = setting(0.95, at_least=0, at_most=1, search=(0.8, 0.9, 0.95))
    entropy_weight: float = setting(0.0, at_least=0)
    initial_log_std: float = setting(0.0, at_least=-10, at_most=5, search=Range(-1.5, 0.0))
    max_grad_norm: float = setting(0.5, above=0)

    @property
    def spans_episodes(self) -> bool:
        """Whether PPO maximises the trial's return, or else each episode's."""
        return False

    @abstractmethod
    def policy_core(self, family: ControlTask) -> nn.Module:
        """A core, as `networks` describes it, on `Trials.inputs`."""

    @abstractmethod
    def critic_core(self, family: ControlTask) -> nn.Module:
        """The same, on `Trials.inputs` followed by `Trials.clock`."""

    def policy(self, family: ControlTask) -> Policy:
        return Policy(self.policy_core(family), family, self.initial_log_std)

    def auxiliary_loss(self, guess: Tensor, labels: Tensor) -> Tensor | float:
        """A term for the policy's loss, from its guesses at the task and the true labels."""
        return 0.0

    def simulator(self, family: ControlTask, count: int) -> Simulator:
        return family.open_simulator(count)

    def state_size(self, family: ControlTask) -> int:
        return family.observation_size + (family.context_size if self.told else 0)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if self.minibatches > self.trials:
            raise UsageError(
                f"minibatches ({self.minibatches}) must be at most trials ({self.trials})."
            )
        steps = self.trials * task.episodes * task.horizon
        if steps > MOST_BATCH_STEPS:
            raise UsageError(
                f"trials × episodes × horizon is {steps:,} steps a batch, "
                f"and the limit is {MOST_BATCH_STEPS:,}."
            )

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        # A weight comes with its gradient and Adam's two moments.
        weights = 4 * parameter_bytes(
            lambda: nn.ModuleList([self.policy(task), self.critic_core(task)])
        )
        rows = self.trials * task.episodes * task.horizon
        activations = _ACTIVATION_ARRAYS * self.hidden_size * rows // self.minibatches
        inputs = 3 * rows * (self.state_size(task) + task.action_size)
        return weights + 4 * (activations + inputs)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return PPOLearner(self, task, trainer)


class Batch(NamedTuple):
    """A row for each step of `Trials`."""

    inputs: Tensor
    critic_inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    value_targets: Tensor
    labels: Tensor


class Tally(Counter[str]):
    """Counts of events in training."""

    def state_dict(self) -> dict[str, int]:
        return dict(self)

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.clear()
        self.update(state)


class PPOLearner(ControlLearner):
    def __init__(self, method: TrialPPO, family: ControlTask, trainer: Trainer) -> None:
        simulator = partial(method.simulator, family)
        super().__init__(family, trainer, told=method.told, simulator=simulator)
        self.method = method
        (self.rng,) = trainer.rngs
        self.policy = trainer.place(method.policy(family))
        self.critic = trainer.place(Readout(method.critic_core(family), 1))
        self.policy_optimizer, self.critic_optimizer = (
            trainer.prepare(Adam(network.parameters(), method.lr, eps=1e-5, fused=True))
            for network in (self.policy, self.critic)
        )
        self.input_moments, self.return_moments = Moments(method.state_size(family) + 1), Moments()
        self.tally = Tally()
        self.lanes = Lanes(
            family,
            trainer.rngs,
            method.trials,
            told=method.told,
            simulator=simulator(method.trials),
        )

    def collect(self) -> Trials:
        explorer = Player(self.policy, self.input_moments, self.trainer, self.rng)
        trials = collect(explorer, self.lanes, self.tally["trials"])
        if self.task.fixed_contexts is not None:  # The next batch takes up their order from here.
            self.tally["trials"] += len(trials.contexts)
        return trials

    def update(self, step: int) -> Update:
        method = self.method
        trials = self.collect()
        batch = self.prepare(trials)
        self.input_moments.add(trials.unscaled_inputs)
        self.tally["unstable_episodes"] += int(trials.unstable.sum())
        count = len(trials.contexts)
        losses = [
            self.learn(batch, Sequences(trials.starts[chosen], trials.lengths[chosen]))
            for _ in range(method.epochs)
            for chosen in np.array_split(self.rng.permutation(count), method.minibatches)
        ]
        metrics = {name: torch.stack([loss[name] for loss in losses]).mean() for name in losses[0]}
        metrics["return"] = torch.tensor(trials.totals(trials.rewards)[-1].mean())
        steps = len(trials.rewards)
        return Update(steps=steps, updates=len(losses), env_steps=steps, metrics=metrics)

    @torch.no_grad()
    def prepare(self, trials: Trials) -> Batch:
        method, tensor = self.method, self.trainer.tensor
        inputs, actions = tensor(trials.inputs), tensor(trials.actions)
        critic_inputs = torch.cat([inputs, tensor(trials.clock)], dim=-1)
        whole = Sequences(trials.starts, trials.lengths)
        with self.trainer.autocast():
            outputs = whole.read_in_order(self.policy, inputs)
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
        return Batch(
            inputs,
            critic_inputs,
            actions,
            log_probs=self.policy.log_prob_and_entropy(outputs, actions)[0],
            advantages=tensor((advantages - advantages.mean()) / (advantages.std() + 1e-8)),
            value_targets=tensor(advantages + values),
            labels=tensor(trials.contexts[:, : None if method.told_in_training else 0])[
                trials.trial
            ],
        )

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
            outputs = chosen.read(self.policy, batch.inputs)
            values = chosen.read(self.critic, batch.critic_inputs)[:, 0]
        log_probs, entropy = self.policy.log_prob_and_entropy(outputs, batch.actions[rows])
        log_ratio, advantages = log_probs - batch.log_probs[rows], batch.advantages[rows]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - method.clip, 1 + method.clip)
        policy_loss = (
            -torch.minimum(ratio * advantages, clipped * advantages).mean()
            - method.entropy_weight * entropy.mean()
            + method.auxiliary_loss(self.policy.guess(outputs), batch.labels[rows])
        )
        value_loss = 0.5 * (values - batch.value_targets[rows]).square().mean()
        self.trainer.optimize(policy_loss, self.policy_optimizer, method.max_grad_norm)
        self.trainer.optimize(value_loss, self.critic_optimizer, method.max_grad_norm)
        kl = (ratio - 1 - log_ratio).mean()
        losses = {"policy_loss": policy_loss, "value_loss": value_loss, "kl": kl}
        return {name: loss.detach() for name, loss in losses.items()}

    def agent(self) -> Player:
        return Player(self.policy, self.input_moments, self.trainer)

    def evaluate(self) -> Sequence[Scores]:
        with torch.no_grad(), parametrize.cached():
            (scores,) = super().evaluate()
        return [
            scores | {"training": {"unstable_episodes": float(self.tally["unstable_episodes"])}}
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
        names = ("policy", "critic", "input_moments", "return_moments", "tally")
        return {name: getattr(self, name) for name in names}

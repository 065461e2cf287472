"""VariBAD (Zintgraf et al., ICLR 2020, arXiv 1910.08348).

A GRU turns the trial so far into a Gaussian belief q(m | τ:t) about the task. It learns as a VAE,
from a buffer of earlier trials: a draw from each belief must decode the whole trial, past and
future, and each belief's prior is the one before it. PPO acts on the state and the belief's mean
and spread, and its gradients never reach the encoder.

Departures:
- By default both rewards and changes of state are decoded, since a task may hide either. The
  authors choose one for each task. Both targets are standardised.
- Networks are narrower, and the policy has no embedding layers. The buffer is smaller, trials are
  drawn in proportion to their length, and the VAE learns as soon as one has ended.
- The VAE's gradients run through the whole trial, where the authors cut them at 50 steps on robots.
- PPO is that of `rl2`, so the critic also reads the last action, the last reward and a clock.
- With `rollout_steps`, the GRU's state in a trial under way is not recomputed after an update.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.optim import Adam

from meta_rl.cells import CELLS
from meta_rl.learner import PPOLearner
from meta_rl.networks import Memoryless, Readout, forgetting
from meta_rl.player import Player
from meta_rl.ppo import TrialPPO
from meta_rl.rollouts import RolloutLearner
from meta_rl.trials import CLOCK_SIZE, input_sizes
from transferbench import Learner, Range, Trainer, Update, setting
from transferbench.control import ControlTask, Need, View
from transferbench.control.recording import RecordingLanes, Steps, TrialBuffer, step_sizes
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful
from transferbench.nn.gaussians import gaussian_kl

_EMBEDDING_SIZES = (32, 16, 16)
_DECODER_HIDDEN = (64, 32)


@dataclass(frozen=True, kw_only=True)
class VariBAD(TrialPPO):
    """Each of PPO's batches is followed by `vae_updates` updates, each on `vae_trials` trials.

    In each trial, `elbo_terms` beliefs are drawn, and each of them decodes `decoded_steps` steps.
    """

    latent_size: int = setting(5, at_least=1, at_most=1024)
    decodes: Literal["reward", "state", "both"] = setting(
        "both", search=("reward", "state", "both")
    )
    kl_weight: float = setting(0.1, at_least=0, search=Range(0.01, 1.0, log=True))
    vae_lr: float = setting(1e-3, above=0, search=Range(3e-4, 5e-3, log=True))
    vae_updates: int = setting(4, at_least=0, at_most=1000, search=(2, 4, 8))
    vae_trials: int = setting(10, at_least=1, at_most=10_000)
    vae_buffer_steps: int = setting(100_000, at_least=1, at_most=100_000_000)
    elbo_terms: int = setting(32, at_least=1, at_most=1000)
    decoded_steps: int = setting(32, at_least=1, at_most=1000)

    needs = Need.MEMORY

    @property
    def spans_episodes(self) -> bool:
        return True

    def policy_core(self, family: ControlTask) -> nn.Module:
        return Memoryless(2 * self.latent_size + family.observation_size, [self.hidden_size] * 2)

    def critic_core(self, family: ControlTask) -> nn.Module:
        inputs = 2 * self.latent_size + sum(input_sizes(family)) + CLOCK_SIZE
        return Memoryless(inputs, [self.hidden_size] * 2)

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        recorded = min(self.vae_buffer_steps, steps) + self.trials * task.episodes * task.horizon
        decoded = self.vae_trials * self.elbo_terms * self.decoded_steps
        floats = (recorded + 4 * decoded) * sum(step_sizes(task)) + 4 * decoded * sum(
            _DECODER_HIDDEN
        )
        return super().memory_bytes(task, steps) + 4 * floats

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        kind = BeliefRolloutLearner if self.rollout_steps else BeliefLearner
        return kind(self, task, trainer, steps)


class EmbeddingGRU(nn.Module):
    """A core that embeds state, action and reward apart. The reward comes with the done flag."""

    def __init__(self, task: ControlTask, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size, self.sizes = hidden_size, [task.observation_size, task.action_size, 2]
        self.embeddings = nn.ModuleList(map(nn.Linear, self.sizes, _EMBEDDING_SIZES))
        self.cell = CELLS["gru"](sum(_EMBEDDING_SIZES), hidden_size)

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        parts = zip(self.embeddings, inputs.split(self.sizes, dim=-1), strict=True)
        embedded = torch.cat([layer(part) for layer, part in parts], dim=-1)
        return self.cell(embedded.relu().float(), memory)


class VAE(nn.Module):
    """`encoder` returns each step's belief as its mean followed by its log-variance."""

    def __init__(self, method: VariBAD, task: ControlTask) -> None:
        super().__init__()
        states, inputs = task.observation_size, method.latent_size + task.action_size
        self.encoder = Readout(EmbeddingGRU(task, method.hidden_size), 2 * method.latent_size)
        self.decoders = nn.ModuleDict()
        if method.decodes != "state":
            self.decoders["reward"] = _decoder(inputs + 2 * states, 1)
        if method.decodes != "reward":
            self.decoders["state"] = _decoder(inputs + states, states)


def _decoder(inputs: int, outputs: int) -> nn.Module:
    first, second = _DECODER_HIDDEN
    hidden = (nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU())
    return nn.Sequential(*hidden, nn.Linear(second, outputs))


def sequential_kl(means: Tensor, log_variances: Tensor) -> Tensor:
    """Each belief's KL to the one before, and the first's to N(0, I). Time is the first axis."""
    return gaussian_kl(means, log_variances, _delayed(means), _delayed(log_variances))


def standardised(changes: Tensor) -> Tensor:
    """Each entry at unit scale. One that hardly varies, such as a clock's tick, stays near zero."""
    std, mean = torch.std_mean(changes.flatten(0, -2), dim=0, correction=0)
    return (changes - mean) / std.clamp(min=1e-3)


def _delayed(values: Tensor) -> Tensor:
    """`[time, trials, size]` one step later, with zeros at first."""
    return pad(values[:-1], (0, 0, 0, 0, 1, 0))


class BeliefPlayer(Player):
    """It puts the belief's mean and spread before the inputs. Its memory is the encoder's."""

    def __init__(self, learner: "BeliefLearner", rng: Generator | None) -> None:
        super().__init__(learner.policy, learner.input_moments, learner.trainer, rng)
        self._encoder = learner.vae.encoder

    @torch.no_grad()
    def inputs(self, view: View) -> tuple[Array, Array]:
        """Learners also call it to look ahead, so only `act_on` moves the memory on."""
        tensor, (unscaled, inputs) = self.trainer.tensor, super().inputs(view)
        memory = forgetting(self.memory, tensor(~view.new_trial[:, None]))
        with torch.autocast(self.trainer.device.type, enabled=False):
            (belief,), self._next_memory = self._encoder(tensor(inputs[None]), memory)
        mean, log_variance = np.split(belief.cpu().numpy(), 2, axis=1)
        return unscaled, np.concatenate([mean, np.exp(log_variance / 2), inputs], axis=1)

    def act_on(self, inputs: Array, new_trial: Array) -> Array:
        actions = super().act_on(inputs, new_trial)
        self.memory = self._next_memory
        return actions


class BeliefLearner(PPOLearner):
    method: VariBAD

    def __init__(self, method: VariBAD, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method, task, trainer, steps)
        self.vae = trainer.place(VAE(method, task))
        self.vae_optimizer = trainer.prepare(Adam(self.vae.parameters(), method.vae_lr, fused=True))
        self.buffer = TrialBuffer(task, min(method.vae_buffer_steps, steps))
        simulator = self.lanes.simulator
        self.lanes = RecordingLanes(task, trainer.rngs, method.trials, self.buffer, simulator)

    def player(self, rng: Generator | None = None) -> Player:
        return BeliefPlayer(self, rng)

    def update(self, step: int) -> Update:
        update, terms = super().update(step), {}
        for _ in range(self.method.vae_updates if len(self.buffer) else 0):
            terms = self.elbo_terms(*self.buffer.draw(self.method.vae_trials, self.rng))
            loss = terms["reconstruction_loss"] + self.method.kl_weight * terms["belief_kl"]
            self.trainer.optimize(loss, self.vae_optimizer)
        metrics = {**update.metrics, **{name: term.detach() for name, term in terms.items()}}
        return Update(update.steps, update.updates, update.env_steps, metrics)

    def elbo_terms(self, starts: Array, lengths: Array) -> dict[str, Tensor]:
        """The two terms of -ELBO_t, estimated at random steps t of the buffer's trials `starts`."""
        method, rng, tensor = self.method, self.rng, self.trainer.tensor
        time, trial = np.arange(lengths.max())[:, None], np.arange(len(starts))
        steps = self.buffer.steps(starts + np.minimum(time, lengths - 1))
        means, log_variances = self.beliefs(steps).chunk(2, dim=-1)

        at = rng.integers(lengths, size=(method.elbo_terms, len(starts))), trial
        noise = tensor(rng.standard_normal(means[at].shape))
        latents = means[at] + (log_variances[at] / 2).exp() * noise
        decoded = rng.integers(lengths, size=(method.decoded_steps, *at[0].shape)), trial

        state, action, reward, next_state = (part[decoded] for part in self.scaled(steps))
        latents = latents.expand(method.decoded_steps, -1, -1, -1)
        before = torch.cat([latents, state, action.clamp(-1, 1)], dim=-1)
        inputs = {"reward": torch.cat([before, next_state], dim=-1), "state": before}
        targets = {"reward": reward, "state": standardised(next_state - state)}
        errors = sum(
            (decoder(inputs[name]) - targets[name]).square().mean(dim=-1)
            for name, decoder in self.vae.decoders.items()
        )
        return {
            # The ELBO sums over a trial's steps, of which only some were decoded.
            "reconstruction_loss": (tensor(lengths) * errors).mean(),
            "belief_kl": sequential_kl(means, log_variances)[at].mean(),
        }

    def beliefs(self, steps: Steps) -> Tensor:
        """Those that a player would now hold before each of `steps`, `[time, trials, size]`."""
        state, action, reward, _ = self.scaled(steps)
        inputs = [state, _delayed(action), _delayed(reward), self.trainer.tensor(steps.after_reset)]
        return self.vae.encoder(torch.cat(inputs, dim=-1))[0]

    def scaled(self, steps: Steps) -> list[Tensor]:
        """State, action, reward and next state, at the scales that the policy has now."""
        before, after = (
            self.input_moments.standardise(np.concatenate([state, steps.reward], axis=-1))
            for state in (steps.observation, steps.next_observation)
        )
        parts = (before[..., :-1], steps.action, before[..., -1:], after[..., :-1])
        return [self.trainer.tensor(part) for part in parts]

    def parts(self) -> Mapping[str, Stateful]:
        return {**super().parts(), "vae_optimizer": self.vae_optimizer, "buffer": self.buffer}

    def _model(self) -> dict[str, Stateful]:
        return super()._model() | {"vae": self.vae}


class BeliefRolloutLearner(RolloutLearner, BeliefLearner):
    """The same on short rollouts. The VAE still learns from whole trials."""

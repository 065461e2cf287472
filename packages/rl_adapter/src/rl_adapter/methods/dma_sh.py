"""DMA*-SH: a dynamics-aligned context and a shared hypernetwork, after github.com/dma-sh/dma-sh.

An LSTM reads some of the latest transitions (s, a, s' - s) and returns a latent. One hypernetwork
turns that into the weights of a residual bottleneck, which sits in a model of the dynamics, in the
actor and in both critics. Only the model's error trains the LSTM and the hypernetwork. Rewards are
never read, so it cannot tell apart tasks that differ only in those.

Departures from the authors' code:
- Each trial in a batch has one window, which its rows share, so that few weights are generated.
- A trial starts with an empty window, and its first steps are scored. The authors fill the window
  first. So transitions are picked among those seen so far, with repeats, and training includes
  windows that are short or empty.
- An agent cannot use the last transition of an episode.
- log σ is read before the bottleneck, as in `adapter`. The actor learns once after every batch.

Unverified: the paper describes a later version than that code, and was not checked.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from rl_adapter.conditioning.adapter import AdaptedActor, AdaptedCritic, AdaptedNetwork
from rl_adapter.latent_sac import LatentAgent, LatentLearner, LatentSAC
from rl_adapter.networks import ContextNetwork, Sizes
from transferbench import Learner, Range, Trainer, setting
from transferbench.control import ControlTask, View
from transferbench.control.recording import Steps
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful
from transferbench.nn import GroupedAdapter, Head, stacked_mlp
from transferbench.nn.adapter import Weights

_WIDTH, _BOTTLENECK, _HYPERNETWORK_WIDTH = 256, 32, 64
_ENCODER_WIDTH, _LATENT_SIZE, _SIMPLEX_SIZE = 32, 8, 4


@dataclass(frozen=True, kw_only=True)
class DMASH(LatentSAC):
    """The encoder reads `kept_share` of the last `history_steps` transitions.

    In training, each state, action and change that it reads is zeroed with chance `input_mask`.
    """

    history_steps: int = setting(24, at_least=1, at_most=1000, search=(8, 24, 128))
    kept_share: float = setting(0.2, above=0, at_most=1)
    input_mask: float = setting(0.4, at_least=0, below=1, search=(0.0, 0.2, 0.4))
    dynamics_lr: float = setting(3e-4, above=0, search=Range(1e-4, 1e-2, log=True))

    @property
    def kept_steps(self) -> int:
        return max(1, int(self.kept_share * self.history_steps))

    def blocks(self) -> nn.ModuleDict:
        block = SharedBottleneck(self.scaled(_WIDTH), self.scaled(_BOTTLENECK))
        return nn.ModuleDict({"trunk": block})

    def actor(self, task: Any) -> ContextNetwork:
        actions = task.action_size
        sizes = Sizes(task.observation_size, 0, actions, actions, self.width_scale)
        return AdaptedActor(sizes, "log_std", self.blocks())

    def critic(self, task: Any) -> ContextNetwork:
        inputs = task.observation_size + task.action_size
        return AdaptedCritic(inputs, self.scaled(_WIDTH), False, self.blocks())

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return DMASHLearner(self, task, trainer, steps)


class SharedBottleneck(GroupedAdapter):
    """relu(h + W₂ relu(W₁h + b₁) + b₂). It has no parameters: its context is its weights."""

    def __init__(self, features: int, bottleneck: int) -> None:
        super().__init__(features, 1, (bottleneck,), closing_relu=False, unchunked=())
        self.hypernetwork, self.weight_count = nn.Identity(), sum(self._sizes)

    def forward(self, rows: Tensor, weights: Weights) -> Tensor:
        return super().forward(rows, weights).relu()


def average_l1_norm(values: Tensor) -> Tensor:
    """Each row over its mean absolute value."""
    return values / values.abs().mean(dim=-1, keepdim=True).clamp(min=1e-8)


def simplicial_norm(values: Tensor) -> Tensor:
    """SimNorm: a softmax within each group of entries."""
    return values.unflatten(-1, (-1, _SIMPLEX_SIZE)).softmax(dim=-1).flatten(-2)


def transitions(steps: Steps) -> Array:
    change = steps.next_observation - steps.observation
    return np.concatenate([steps.observation, steps.action, change], axis=-1)


class DynamicsModel(AdaptedNetwork):
    """It predicts the change of state, and holds the encoder and the hypernetwork."""

    def __init__(self, method: DMASH, task: ControlTask) -> None:
        states, width = task.observation_size, method.scaled(_WIDTH)
        super().__init__(states + task.action_size, width, False, method.blocks())
        self.head = Head(width, states)
        self.embedding = nn.Linear(2 * states + task.action_size, _ENCODER_WIDTH, bias=False)
        self.lstm = nn.LSTM(_ENCODER_WIDTH, _ENCODER_WIDTH)
        self.summary = nn.Linear(_ENCODER_WIDTH, _LATENT_SIZE, bias=False)
        hidden, outputs = [_HYPERNETWORK_WIDTH] * 2, self.blocks["trunk"].weight_count
        self.hypernetwork = stacked_mlp(_LATENT_SIZE, *hidden, outputs, closing_relu=False)

    def shared_weights(self, windows: Tensor) -> Tensor:
        """From `transitions`, `[steps, trials, size]`, to a bottleneck's, `[1, trials, count]`."""
        states, _ = self.lstm(average_l1_norm(self.embedding(windows)))
        return self.hypernetwork(simplicial_norm(self.summary(states[-1:])))

    def forward(self, observation: Tensor, action: Tensor, generated: dict[str, Any]) -> Tensor:
        features = self.trunk(torch.cat([observation, action], dim=-1), generated)
        return self.head(self.adapt("trunk", features, generated))


class DMASHLearner(LatentLearner):
    method: DMASH

    def __init__(self, method: DMASH, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method, task, trainer, steps)
        self.dynamics = trainer.place(DynamicsModel(method, task))
        self.dynamics_optimizer = self.adam(self.dynamics, method.dynamics_lr)

    def training_windows(self, starts: Array, lengths: Array) -> Array:
        """For a random moment of each trial, masked draws from the window before it."""
        method, rng, task = self.method, self.rng, self.task
        now = rng.integers(lengths)
        oldest = np.maximum(now - method.history_steps, 0)
        drawn = rng.integers(oldest, np.maximum(now, 1), size=(method.kept_steps, len(starts)))
        shown = (rng.random((*drawn.shape, 3)) >= method.input_mask) & (now > 0)[:, None]
        sizes = (task.observation_size, task.action_size, task.observation_size)
        return transitions(self.buffer.steps(starts + drawn)) * shown.repeat(sizes, axis=-1)

    def learn(self, starts: Array, lengths: Array) -> dict[str, Tensor]:
        windows = self.trainer.tensor(self.training_windows(starts, lengths))
        weights = self.dynamics.shared_weights(windows)
        batch = self.batch(starts, lengths, weights.detach())
        with self.trainer.autocast():
            change = self.dynamics(
                batch.observation, batch.action, self.dynamics.condition(weights)
            )
        loss = (batch.observation + change - batch.next_observation).square().mean()
        self.trainer.optimize(loss, self.dynamics_optimizer)
        losses = {"dynamics_loss": loss, "critic_loss": self.update_critics(batch)}
        return losses | self.update_policy(batch)

    def new_agent(self, rng: Generator, explores: bool) -> LatentAgent:
        return WindowReader(self, rng, explores)

    def parts(self) -> dict[str, Stateful]:
        names = ("dynamics", "dynamics_optimizer")
        return super().parts() | {name: getattr(self, name) for name in names}


class WindowReader(LatentAgent):
    """It keeps each lane's window as a ring, and reads evenly spaced transitions of it."""

    learner: DMASHLearner

    def blank_memory(self, lanes: int) -> dict[str, Array]:
        shape = (
            lanes,
            self.learner.method.history_steps,
            self.learner.dynamics.embedding.in_features,
        )
        return {"window": np.zeros(shape, np.float32), "seen": np.zeros(lanes, int)}

    def remember(self, lanes: Array, steps: Steps) -> None:
        window, seen = self.memory["window"], self.memory["seen"]
        window[lanes, seen[lanes] % window.shape[1]] = transitions(steps)
        seen[lanes] += 1

    def infer(self, view: View) -> Tensor:
        learner, window, seen = self.learner, self.memory["window"], self.memory["seen"]
        oldest, newest = np.maximum(seen - window.shape[1], 0), np.maximum(seen - 1, 0)
        # Counted back from the newest, which is then the one that is read if only one is.
        picked = np.linspace(newest, oldest, learner.method.kept_steps).round().astype(int)[::-1]
        windows = window[np.arange(len(seen)), picked % window.shape[1]]
        return learner.dynamics.shared_weights(learner.trainer.tensor(windows))

"""PPO's policy: any context actor, with the distribution that its outputs stand for."""

import math
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import one_hot

from rl_adapter.networks import ContextNetwork
from transferbench.control import ControlTask
from transferbench.control.simulator import Array
from transferbench.nn import Head

_LOG_TWO_PI = math.log(2 * math.pi)


class Policy(nn.Module):
    """A diagonal Gaussian whose log σ is the same in every state, or a categorical distribution.

    Its outputs are the means or the logits. They and the actions, which are one-hot if discrete,
    are `[seeds, groups, rows, size]`.
    """

    def __init__(self, actor: ContextNetwork, task: ControlTask, log_std: float) -> None:
        super().__init__()
        self.actor, self.discrete = actor, task.discrete
        if not self.discrete:
            self.log_std = nn.Parameter(torch.full((1, 1, 1, task.action_size), float(log_std)))
        with torch.no_grad():  # Start from actions that are close to pure noise.
            for head in (module for module in actor.modules() if isinstance(module, Head)):
                head.weight.mul_(0.01)
                head.bias.zero_()

    def forward(self, states: Tensor, condition: Any) -> Tensor:
        return self.actor(states, condition)[0]

    def noise(self, shape: tuple[int, ...], rng: Generator) -> Array:
        """What `sample` needs. Adding Gumbel noise to logits and taking the largest draws one."""
        return rng.gumbel(size=shape) if self.discrete else rng.standard_normal(shape, np.float32)

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        if self.discrete:
            return self.likeliest(outputs + noise)
        return torch.addcmul(outputs, self.log_std.exp(), noise)

    def likeliest(self, outputs: Tensor) -> Tensor:
        if self.discrete:
            # The product keeps the NaN of a seed that has diverged, which `argmax` would hide.
            return one_hot(outputs.argmax(dim=-1), outputs.shape[-1]) + 0 * outputs
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's log-probability as `[seeds, all rows]`, and the mean entropy as `[seeds]`."""
        if self.discrete:
            log_probs = outputs.log_softmax(dim=-1).flatten(1, 2)
            entropy = -(log_probs.exp() * log_probs).sum(dim=-1).mean(dim=1)
            return (log_probs * actions.flatten(1, 2)).sum(dim=-1), entropy
        size = outputs.shape[-1]
        log_volume = self.log_std.sum(dim=(1, 2, 3)) + 0.5 * size * _LOG_TWO_PI
        distances = ((actions - outputs) * (-self.log_std).exp()).square().sum(dim=-1)
        return -0.5 * distances.flatten(1) - log_volume[:, None], log_volume + 0.5 * size

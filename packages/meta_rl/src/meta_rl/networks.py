"""Policies and critics over whole trials, `[time, trials, size]`.

Each is built around a core: a module that is called as `nn.RNN` is, and that has a `hidden_size`.
Its memory is `None` at first, which means zeros, and then a tensor `[..., trials, size]` or a
tuple of such.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from transferbench.control import ControlTask
from transferbench.control.simulator import Array


def map_memory(function: Callable[[Tensor], Tensor], memory: Any) -> Any:
    """`memory` with `function` applied to each of its tensors."""
    if isinstance(memory, tuple):
        return tuple(map_memory(function, part) for part in memory)
    return None if memory is None else function(memory)


def forgetting(memory: Any, keep: Tensor) -> Any:
    """`memory` with zeros for the trials at which `keep`, `[trials, 1]`, is zero."""
    return map_memory(lambda part: part * keep.to(part.dtype), memory)


class Memoryless(nn.Module):
    """A core of tanh layers on the first `inputs` entries, which are the state."""

    def __init__(self, inputs: int, hidden: list[int]) -> None:
        super().__init__()
        self.inputs, self.hidden_size = inputs, hidden[-1]
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden]))

    def forward(self, x: Tensor, memory: None = None) -> tuple[Tensor, None]:
        x = x[..., : self.inputs]
        for layer in self.layers:
            x = layer(x).tanh()
        return x, None


class Readout(nn.Module):
    """A core and a linear head, which stays in fp32. `features` defaults to the core's size."""

    def __init__(self, core: Any, outputs: int, features: int | None = None) -> None:
        super().__init__()
        self.core = core
        self.head = nn.Linear(features or core.hidden_size, outputs)

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        hidden, memory = self.core(inputs, memory)
        with torch.autocast(inputs.device.type, enabled=False):
            return self.read(hidden.float(), inputs), memory

    def read(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        return self.head(hidden)


class Policy(Readout):
    """A diagonal Gaussian whose log σ is the same in every state, or a categorical distribution.

    Its outputs are the means or the logits, followed by its guess at the task if it makes one.
    """

    def __init__(
        self, core: nn.Module, family: ControlTask, log_std: float, features: int | None = None
    ) -> None:
        super().__init__(core, family.action_size, features)
        self.action_size, self.discrete = family.action_size, family.discrete
        if not self.discrete:
            self.log_std = nn.Parameter(torch.full((family.action_size,), float(log_std)))
        with torch.no_grad():  # Start from actions that are close to pure noise.
            self.head.weight.mul_(0.01)
            self.head.bias.zero_()

    def act(self, outputs: Tensor, rng: Generator | None) -> Array:
        """Actions `[trials, size]`, one-hot if discrete: drawn, or without `rng` the likeliest."""
        values = outputs.cpu().numpy()[:, : self.action_size]
        if not np.isfinite(values).all():
            raise FloatingPointError("diverged: the policy's actions are not finite")
        if self.discrete:
            noisy = values + rng.gumbel(size=values.shape) if rng else values
            return np.eye(self.action_size, dtype=np.float32)[noisy.argmax(axis=1)]
        if rng is None:
            return values
        std = np.exp(self.log_std.detach().cpu().numpy())
        return values + std * rng.standard_normal(values.shape, np.float32)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each row of `actions`, and the entropy there."""
        values = outputs[..., : self.action_size]
        if self.discrete:
            choice = Categorical(logits=values, validate_args=False)
            return choice.log_prob(actions.argmax(dim=-1)), choice.entropy()
        normal = Normal(values, self.log_std.exp(), validate_args=False)
        return normal.log_prob(actions).sum(dim=-1), normal.entropy().sum(dim=-1)

    def guess(self, outputs: Tensor) -> Tensor:
        return outputs[..., self.action_size :]

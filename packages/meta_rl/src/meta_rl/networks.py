"""Policies and critics over whole trials, `[time, trials, size]`."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Normal


class Memoryless(nn.Module):
    """Tanh layers on the first `inputs` entries, which are the state. It is called as a cell is."""

    def __init__(self, inputs: int, hidden: list[int]) -> None:
        super().__init__()
        self.inputs = inputs
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden]))

    def forward(self, x: Tensor, memory: None = None) -> tuple[Tensor, None]:
        x = x[..., : self.inputs]
        for layer in self.layers:
            x = layer(x).tanh()
        return x, None


class Readout(nn.Module):
    """A core with the signature of `nn.RNN`, and a linear head that stays in fp32."""

    def __init__(self, core: nn.Module, hidden_size: int, outputs: int) -> None:
        super().__init__()
        self.core = core
        self.head = nn.Linear(hidden_size, outputs)

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        features, memory = self.core(inputs, memory)
        with torch.autocast(inputs.device.type, enabled=False):
            return self.head(features.float()), memory


class Policy(Readout):
    """A diagonal Gaussian whose log σ is learned and the same in every state."""

    def __init__(self, core: nn.Module, hidden_size: int, actions: int, log_std: float) -> None:
        super().__init__(core, hidden_size, actions)
        self.log_std = nn.Parameter(torch.full((actions,), log_std))
        with torch.no_grad():  # Start from actions that are close to pure noise.
            self.head.weight.mul_(0.01)
            self.head.bias.zero_()

    def log_prob(self, means: Tensor, actions: Tensor) -> Tensor:
        return Normal(means, self.log_std.exp(), validate_args=False).log_prob(actions).sum(dim=-1)

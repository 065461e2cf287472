"""What a learner asks of an actor and a critic, and the distribution of SAC's policy."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from transferbench.nn import Head
from transferbench.settings import Settings

LOG_STD_SCALE = 3.5
SQUASH_EPSILON = 1e-6  # Keeps log(1 - a²) finite when an action reaches ±1.
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class ContextNetwork(nn.Module):
    """An actor or a critic, made of `transferbench.nn` layers, that takes rows grouped by context.

    An actor's `forward(observation, condition)` returns the mean and the raw log σ. A critic's
    `forward(observation, action, condition)` returns Q. All these are `[members, groups, rows,
    size]`, and `condition` is what the method of that name returned.
    """

    def condition(self, context: Tensor) -> Any:
        """The work that depends on `context`, `[members, groups, size]`, and not on the rows."""
        return context


class Sizes(NamedTuple):
    """What a learner wants of a network.

    PPO's σ does not depend on the state, so it asks for an actor with a `log_std` of 0 outputs.
    Its critic values a state alone, so it asks for one with an `action` of 0 inputs.
    """

    observation: int
    context: int
    action: int
    log_std: int
    width_scale: float

    def scaled(self, paper_width: int) -> int:
        return scaled_width(paper_width, self.width_scale)


def scaled_width(paper_width: int, width_scale: float) -> int:
    return max(1, round(paper_width * width_scale))


@dataclass(frozen=True, kw_only=True)
class Conditioning(Settings, ABC):
    """The part of a method that decides how its networks take the context."""

    @abstractmethod
    def actor(self, sizes: Sizes) -> ContextNetwork: ...

    @abstractmethod
    def critic(self, sizes: Sizes) -> ContextNetwork: ...


class _NoOutputs(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return rows[..., :0]


def log_std_head(width: int, sizes: Sizes) -> nn.Module:
    return Head(width, sizes.log_std) if sizes.log_std else _NoOutputs()


def beside(rows: Tensor, context: Tensor) -> Tensor:
    """`rows` with their group's context appended to each."""
    return torch.cat([rows, context.unsqueeze(2).expand(*rows.shape[:3], -1)], dim=-1)


def log_std_of(raw_log_std: Tensor) -> Tensor:
    """Between -5 and 2."""
    return LOG_STD_SCALE * raw_log_std.tanh() - 1.5


def sample_action(mean: Tensor, raw_log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A draw from the tanh-squashed Gaussian, given standard `noise`, and its log-probability."""
    log_std = log_std_of(raw_log_std)
    action = torch.addcmul(mean, log_std.exp(), noise).tanh()
    log_density = -0.5 * noise.square() - _HALF_LOG_TWO_PI - log_std
    return action, (log_density - (1 + SQUASH_EPSILON - action.square()).log()).sum(dim=-1)

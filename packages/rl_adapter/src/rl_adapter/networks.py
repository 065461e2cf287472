"""What SAC asks of an actor and a critic, and the policy's distribution."""

import math
from typing import Any

import torch
from torch import Tensor, nn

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


def beside(rows: Tensor, context: Tensor) -> Tensor:
    """`rows` with their group's context appended to each."""
    return torch.cat([rows, context.unsqueeze(2).expand(*rows.shape[:3], -1)], dim=-1)


def sample_action(mean: Tensor, raw_log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A draw from the tanh-squashed Gaussian, given standard `noise`, and its log-probability."""
    log_std = 3.5 * raw_log_std.tanh() - 1.5  # Between -5 and 2.
    action = torch.addcmul(mean, log_std.exp(), noise).tanh()
    log_density = -0.5 * noise.square() - _HALF_LOG_TWO_PI - log_std
    return action, (log_density - (1 + 1e-6 - action.square()).log()).sum(dim=-1)

"""PPO's objective (Schulman et al., 2017) and its diagnostics, for every learner that uses it.

Each function reduces the last axis, which holds a batch's rows, and keeps any before it.
"""

import torch
from torch import Tensor
from torch.optim import Optimizer


def clipped_surrogate(
    log_ratio: Tensor, advantages: Tensor, clip: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and how far the policy has moved from the one that gathered the rows.

    `kl` is the estimate E[r - 1 - log r] for the probability ratio r, which is never negative.
    `clip_fraction` is the share of rows whose ratio lies outside 1 ± `clip`.
    """
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    loss = -torch.minimum(ratio * advantages, clipped * advantages).mean(dim=-1)
    with torch.no_grad():
        kl = (ratio - 1 - log_ratio).mean(dim=-1)
        return loss, {"kl": kl, "clip_fraction": (ratio != clipped).float().mean(dim=-1)}


def explained_variance(values: Tensor, targets: Tensor) -> Tensor:
    """1 for a perfect critic, and 0 for one that is no better than a constant."""
    unexplained, total = (x.var(dim=-1, correction=0) for x in (targets - values, targets))
    return torch.where(total > 0, 1 - unexplained / total, 0)


def set_rate(optimizer: Optimizer, lr: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = lr

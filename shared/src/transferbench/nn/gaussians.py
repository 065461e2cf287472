"""Diagonal Gaussians as beliefs about a task. The last axis holds the latent's entries."""

from torch import Tensor


def gaussian_kl(
    mean: Tensor, log_variance: Tensor, prior_mean: Tensor, prior_log_variance: Tensor
) -> Tensor:
    """KL(belief ‖ prior) in nats, summed over the last axis."""
    log_ratio = log_variance - prior_log_variance
    distance = (mean - prior_mean).square() * (-prior_log_variance).exp()
    return 0.5 * (log_ratio.exp() - 1 - log_ratio + distance).sum(dim=-1)

"""A short training of a copy of the model, for the methods that train on a set of texts."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from numpy.random import default_rng
from torch import Tensor, nn
from torch.optim import Adam

from nlp_ttt.methods.finetune import epoch_batches, rate_factor
from nlp_ttt.model import TextModel
from nlp_ttt.tokens import Tokens

_WARMUP_SHARE, _MAX_GRAD_NORM = 0.1, 1.0


def copied(model: TextModel) -> TextModel:
    return replace(model, network=copy.deepcopy(model.network).eval())


def upper_weights(model: TextModel, share: float = 1.0) -> list[Tensor]:
    """Those of the top `share` of the transformer's layers, and of all that follows them.

    The embeddings are never among them, and no gradient is passed down to a frozen layer.
    """
    stacks = (part for part in model.network.encoder.modules() if isinstance(part, nn.ModuleList))
    layers = max(stacks, key=len)
    lowest = next(layers[-max(1, round(share * len(layers)))].parameters())
    weights: list[Tensor] = list(model.network.supervised.parameters())
    return weights[next(place for place, weight in enumerate(weights) if weight is lowest) :]


def train_only(model: TextModel, weights: Sequence[Tensor]) -> None:
    model.network.requires_grad_(False)
    for weight in weights:
        weight.requires_grad_(True)


def shuffled_batches(inputs: Sequence[Tokens], size: int, seed: int) -> list[list[int]]:
    """One pass over `inputs`, as indices, with like lengths together."""
    return epoch_batches([tokens.size for tokens in inputs], size, default_rng(seed))


def tune(
    model: TextModel,
    weights: Sequence[Tensor],
    batches: Sequence[list[int]],
    loss: Callable[[list[int]], Tensor],
    step_size: float,
    dropout: bool = False,
) -> None:
    """A step of Adam on each batch's `loss`. The rate rises to `step_size`, and falls to 0."""
    train_only(model, weights)
    model.network.train(dropout)
    optimizer = Adam(weights, fused=True)
    torch.manual_seed(model.seed)
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = step_size * rate_factor(step, len(batches), _WARMUP_SHARE)
        with torch.enable_grad():
            loss(batch).backward()
        nn.utils.clip_grad_norm_(weights, _MAX_GRAD_NORM)
        optimizer.step()
        optimizer.zero_grad()
    model.network.eval()

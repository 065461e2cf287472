"""Fine-tuning that turns the MLM gradient towards the task's (the thesis's equation 3.2).

The loss is L_sv − λ·cos(g_mlm, g_sv), over the weights that both losses reach, and it is
differentiated through both gradients. It has no MLM term, so it can be met by a model that has
lost its language: compare `mlm_loss` with `mlm_loss_pretrained`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nlp_ttt.methods.finetune import FineTune, Objective
from nlp_ttt.model import TextModel
from nlp_ttt.tokens import Tokens
from transferbench import setting

_EPSILON = 1e-12


@dataclass(frozen=True, kw_only=True)
class Aligned(FineTune):
    alignment_weight: float = setting(0.1, at_least=0)

    def objective(
        self, model: TextModel, inputs: list[Tokens], labels: list[Any], rng: Generator
    ) -> Objective:
        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels have no second derivative.
            supervised = model.task_loss(inputs, labels)
            (language,) = model.mlm_losses([inputs], [rng])
        shared = model.network.shared_parameters()
        alignment = cosine(
            torch.autograd.grad(language, shared, create_graph=True),
            torch.autograd.grad(supervised, shared, create_graph=True),
        )
        metrics = {"loss": supervised, "mlm_loss": language, "cosine": alignment}
        return supervised - self.alignment_weight * alignment, metrics


def cosine(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """The cosine between two lists of tensors, each taken as one long vector."""
    return _Cosine.apply(*first, *second)


class _Cosine(torch.autograd.Function):
    """Written out, the derivative makes two model-sized tensors where autograd would make ten."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        half = len(tensors) // 2
        first, second = tensors[:half], tensors[half:]
        squares = torch.stack([_dot(first, first), _dot(second, second)]) + _EPSILON
        value = _dot(first, second) / squares.sqrt().prod()
        ctx.save_for_backward(value, squares, *tensors)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        """∂cos/∂a = b / (|a||b|) − cos · a / |a|², and likewise for b."""
        value, squares, *tensors = ctx.saved_tensors
        half = len(tensors) // 2
        across, along = upstream / squares.sqrt().prod(), -upstream * value / squares
        return tuple(
            (tensors[index - half] * across).addcmul_(own, along[index // half])
            for index, own in enumerate(tensors)
        )


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    pairs = zip(first, second, strict=True)
    return torch.stack([a.flatten().dot(b.flatten()) for a, b in pairs]).sum()

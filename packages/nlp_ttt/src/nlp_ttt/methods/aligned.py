"""Fine-tuning that turns the MLM gradient towards the task's (the thesis's equation 3.2).

The loss is L_sv − λ·cos(g_mlm, g_sv), over the weights that both losses reach, and it is
differentiated through both gradients. It has no MLM term, so it can be met by a model that has
lost its language: compare `mlm_loss` with `mlm_loss_pretrained`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nlp_ttt.methods.base import require_second_loss
from nlp_ttt.methods.finetune import FineTune, FineTuner, Objective, Piece
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Masked, Tokens
from transferbench import Learner, Range, Trainer, setting

_EPSILON = 1e-12
_PIECE_TOKENS = 1024  # About 5 GB of BERT-Base's activations, with those of both gradients.

Parts = Sequence[Callable[[], Tensor]]
"""A loss as a sum of parts, each computed when it is called."""


@dataclass(frozen=True, kw_only=True)
class Aligned(FineTune):
    alignment_weight: float = setting(0.1, at_least=0, search=Range(0.01, 1.0, log=True))

    def check(self, task: TextTask) -> None:
        super().check(task)
        require_second_loss(task)

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        return AlignedTuner(self, task, trainer, steps)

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


class AlignedTuner(FineTuner):
    """Takes a long batch in two passes over its pieces, for the same step in bounded memory.

    The first finds both gradients g, and the cosine's slopes u = ∂cos/∂g. With u held fixed, the
    sum of u·g has the cosine's derivative and adds up from pieces, which the second pass yields.
    """

    method: Aligned

    def terms(self, inputs: list[Tokens], labels: list[Any], rng: Generator) -> Iterator[Objective]:
        pieces = self.pieces(inputs, labels, _PIECE_TOKENS) if self.may_split(Aligned) else []
        if len(pieces) < 2:
            yield self.method.objective(self.model, inputs, labels, rng)
            return
        masks = [self.model.tokenizer.mask([piece.inputs], [rng]) for piece in pieces]
        selected = sum(masked.targets.numel() for masked in masks)
        supervised = [partial(self._task_loss, piece) for piece in pieces]
        language = [
            partial(self._mlm_loss, masked, masked.targets.numel() / selected) for masked in masks
        ]
        with torch.random.fork_rng(devices=[]):  # The second pass must draw the same dropout.
            alignment, task_slopes, mlm_slopes = self._cosine_and_slopes(supervised, language)
        for part in supervised:
            loss = part()
            yield loss - self._reward(loss, task_slopes), {"loss": loss}
        for part in language:
            loss = part()
            metrics = {"mlm_loss": loss, "cosine": alignment / len(language)}
            yield -self._reward(loss, mlm_slopes), metrics

    def _task_loss(self, piece: Piece) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):
            return piece.share * self.model.task_loss(piece.inputs, piece.labels)

    def _mlm_loss(self, masked: Masked, share: float) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH), self.model.autocast():
            return share * self.model.network.mlm_losses(masked)[0]

    def _cosine_and_slopes(
        self, first: Parts, second: Parts
    ) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        a, b = self._gradient(first), self._gradient(second)
        value = cosine(a, b)
        slopes = torch.autograd.grad(value, [*a, *b])
        return value.detach(), slopes[: len(a)], slopes[len(a) :]

    def _gradient(self, parts: Parts) -> list[Tensor]:
        shared = self.model.network.shared_parameters()
        total = list(map(torch.zeros_like, shared))
        for part in parts:
            torch._foreach_add_(total, torch.autograd.grad(part(), shared))
        return [tensor.requires_grad_() for tensor in total]

    def _reward(self, loss: Tensor, slopes: Sequence[Tensor]) -> Tensor:
        shared = self.model.network.shared_parameters()
        gradient = torch.autograd.grad(loss, shared, create_graph=True)
        return self.method.alignment_weight * _dot(gradient, slopes)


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
            (tensors[index - half] * across).addcmul_(tensor, along[index // half])
            for index, tensor in enumerate(tensors)
        )


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    pairs = zip(first, second, strict=True)
    return torch.stack([a.flatten().dot(b.flatten()) for a, b in pairs]).sum()

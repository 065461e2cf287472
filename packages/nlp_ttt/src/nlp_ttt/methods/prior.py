"""Correct for a new mix of classes, which EM estimates (Saerens et al., 2002) from probabilities
that were calibrated on source data (Alexandari et al., 2020).

It assumes that the texts of a class do not change. For a tagger, each word is an example.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod, from_logits, require_classes
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from transferbench import setting

_MOST_ITERATIONS, _TOLERANCE = 1000, 1e-8
# Keeps the calibration finite where a class is missing from the source data, or none is wrong.
_SHRINKAGE = 1e-5


class LabelShift(NamedTuple):
    """The target's calibrated `logits`, `[rows, classes]`, and each side's mix of classes."""

    logits: Tensor
    source_mix: Tensor
    target_mix: Tensor


def calibration(logits: Tensor, loss: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The factor, and the bias for each class, that give `logits` the least `loss`."""
    log_factor = logits.new_zeros((), requires_grad=True)
    biases = logits.new_zeros(logits.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([log_factor, biases], max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        penalty = _SHRINKAGE * (log_factor.square() + biases.square().sum())
        (total := loss(log_factor.exp() * logits + biases) + penalty).backward()
        return total.detach()

    optimizer.step(objective)
    return log_factor.detach().exp(), biases.detach()


def estimated_mix(logits: Tensor, source_mix: Tensor) -> Tensor:
    """Reweight each row's probabilities to the present mix, and take their mean as the next."""
    mix = source_mix
    for _ in range(_MOST_ITERATIONS):
        previous, mix = mix, (logits + (mix / source_mix).log()).softmax(dim=1).mean(dim=0)
        if (mix - previous).abs().max() < _TOLERANCE:
            break
    return mix


def label_shift(frozen: Frozen, target: Target) -> LabelShift:
    problem, source = frozen.model.problem, target.extra
    source_inputs = frozen.model.tokenizer.encode(source.texts)
    source_logits, target_logits = (
        torch.cat(frozen.outputs(inputs).logits).double()
        for inputs in (source_inputs, target.inputs)
    )
    factor, biases = calibration(
        source_logits, lambda rows: problem.losses([rows], source_inputs, source.labels).mean()
    )
    source_mix = (factor * source_logits + biases).softmax(dim=1).mean(dim=0)
    calibrated = factor * target_logits + biases
    return LabelShift(calibrated, source_mix, estimated_mix(calibrated, source_mix))


@dataclass(frozen=True, kw_only=True)
class Prior(SetwiseMethod):
    """`strength` is the power of the two mixes' ratio. The paper's is 1, and 0 adapts nothing."""

    strength: float = setting(1.0, at_least=0, at_most=1)

    reads = "source data"

    def check(self, task: TextTask) -> None:
        require_classes(task)
        super().check(task)

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.strength:
            return frozen.answers(target.inputs)
        logits, source_mix, target_mix = label_shift(frozen, target)
        adapted = (logits + self.strength * (target_mix / source_mix).log()).float()
        sizes = list(map(len, frozen.outputs(target.inputs).logits))
        return from_logits(frozen, adapted.split(sizes), target.inputs)

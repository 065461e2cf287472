"""A network with its tokenizer and its problem: what training and adaptation work on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from nlp_ttt.heads import TwoHeads
from nlp_ttt.problems import Answer, Problem, Regression
from nlp_ttt.task import TextTask
from nlp_ttt.tokenizer import Tokenizer
from nlp_ttt.tokens import Tokens, content_rng, length_batches
from transferbench import Trainer

T = TypeVar("T")

_BATCH_TOKENS = 2048


@dataclass(frozen=True)
class TextModel:
    """It holds no data, so nothing that is given only this can see a label."""

    network: TwoHeads
    tokenizer: Tokenizer
    problem: Problem
    autocast: Callable[[], AbstractContextManager[Any]]
    seed: int

    @classmethod
    def around(
        cls, network: TwoHeads, task: TextTask, problem: Problem, trainer: Trainer
    ) -> "TextModel":
        tokenizer = task.tokenizer(problem, trainer.device)
        return cls(trainer.place(network), tokenizer, problem, trainer.autocast, trainer.seeds[0])

    @property
    def rounds(self) -> bool:
        """Whether its passes run in bf16."""
        with self.autocast():
            return torch.is_autocast_enabled(self.network.encoder.device.type)

    def in_fp32(self) -> "TextModel":
        """The same network, never rounded to bf16.

        A small step moves the logits less than bf16's rounding does. So the step's gradient may
        be taken in bf16, but whatever measures its effect must not be.
        """
        return replace(self, autocast=nullcontext)

    def logits(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        """For each input, `[rows, outputs]`, as `problems` describes them."""
        if any(tokens.further for tokens in inputs):
            windows = [window for tokens in inputs for window in tokens.windows]
            outputs = iter(_in_batches(windows, self._outputs))
        else:
            outputs = iter(self._outputs(inputs))
        return [
            self.problem.of_windows(list(islice(outputs, 1 + len(tokens.further))))
            for tokens in inputs
        ]

    def _outputs(self, windows: Sequence[Tokens]) -> list[Tensor]:
        with self.autocast():
            logits = self.network(self.tokenizer.pad(windows))
        if logits.ndim == 2:
            return list(logits.split(1))
        places = [row * logits.shape[1] + window.words for row, window in enumerate(windows)]
        return list(logits.flatten(0, 1)[np.concatenate(places)].split(list(map(len, places))))

    def self_supervised_losses(
        self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        """Each group's mean loss on what the model was pretrained to do, which needs no label:
        to predict every next token if it is causal, and otherwise to recover masked ones."""
        if not self.problem.is_causal:
            return self.mlm_losses(groups, rngs)
        logits = iter(self.logits([tokens for group in groups for tokens in group]))
        by_token = (
            self.problem.losses(list(islice(logits, len(group))), group, ()) for group in groups
        )
        return torch.stack([losses.sum() / max(1, len(losses)) for losses in by_token])

    def mlm_losses(self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]) -> Tensor:
        """Each group's mean cross-entropy, on a fresh masking of each of its inputs."""
        with self.autocast():
            return self.network.mlm_losses(self.tokenizer.mask(groups, rngs))

    def task_loss(self, inputs: Sequence[Tokens], labels: Sequence[Any]) -> Tensor:
        """The mean over a batch's texts, or over its words."""
        return self.problem.losses(self.logits(inputs), inputs, labels).mean()

    def answers(self, inputs: Sequence[Tokens]) -> list[Answer]:
        """Without adapting."""
        return self.each(
            inputs, lambda batch: list(map(self.problem.answer, self.logits(batch), batch))
        )

    def predict(self, inputs: Sequence[Tokens]) -> list[Any]:
        """Without adapting."""
        return [answer.prediction for answer in self.answers(inputs)]

    def confidences(self, inputs: Sequence[Tokens]) -> list[float]:
        """The prediction's probability, at the least sure word. Where a prediction has none,
        minus the self-supervised loss."""
        if isinstance(self.problem, Regression) or self.problem.is_causal:
            return [-loss for loss in self.own_mlm_losses(inputs)]
        return [min(answer.confidences) for answer in self.answers(inputs)]

    def own_mlm_losses(self, inputs: Sequence[Tokens]) -> list[float]:
        """Each input's self-supervised loss, on one masking that is always the same."""

        def losses(batch: list[Tokens]) -> list[float]:
            groups = [[tokens] for tokens in batch]
            return self.self_supervised_losses(groups, self.rngs(batch)).tolist()

        return self.each(inputs, losses)

    def rngs(self, inputs: Sequence[Tokens]) -> list[Generator]:
        return [content_rng(self.seed, tokens) for tokens in inputs]

    @torch.no_grad()
    def each(self, inputs: Sequence[Tokens], read: Callable[[list[Tokens]], list[T]]) -> list[T]:
        """`read` for every input, without dropout, in batches of like length."""
        self.network.eval()
        return _in_batches(inputs, read)


def _in_batches(inputs: Sequence[Tokens], read: Callable[[list[Tokens]], list[T]]) -> list[T]:
    found: dict[int, T] = {}
    for batch in length_batches([tokens.size for tokens in inputs], _BATCH_TOKENS):
        found.update(zip(batch, read([inputs[index] for index in batch]), strict=True))
    return [found[index] for index in range(len(inputs))]

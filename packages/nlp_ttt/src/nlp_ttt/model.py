"""A network with its tokenizer and its problem: what training and adaptation work on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from nlp_ttt.heads import TwoHeads
from nlp_ttt.problems import Problem
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokenizer, Tokens, content_rng, length_batches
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
        tokenizer = Tokenizer(task.pretrained, task.max_length, problem.by_word, trainer.device)
        return cls(trainer.place(network), tokenizer, problem, trainer.autocast, trainer.seeds[0])

    def logits(self, inputs: Sequence[Tokens]) -> list[Tensor]:
        """For each input, `[1, outputs]`, or `[words, outputs]` if words are tagged."""
        with self.autocast():
            logits = self.network(self.tokenizer.pad(inputs))
        if not self.problem.by_word:
            return list(logits.split(1))
        places = [row * logits.shape[1] + tokens.words for row, tokens in enumerate(inputs)]
        return list(logits.flatten(0, 1)[np.concatenate(places)].split(list(map(len, places))))

    def mlm_losses(self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]) -> Tensor:
        """Each group's mean cross-entropy, on a fresh masking of each of its inputs."""
        with self.autocast():
            return self.network.mlm_losses(self.tokenizer.mask(groups, rngs))

    def task_loss(self, inputs: Sequence[Tokens], labels: Sequence[Any]) -> Tensor:
        """The mean over a batch's texts, or over its words."""
        return self.problem.row_losses(torch.cat(self.logits(inputs)), labels).mean()

    def predict(self, inputs: Sequence[Tokens]) -> list[Any]:
        """Without adapting."""
        return self.each(inputs, lambda batch: list(map(self.problem.decode, self.logits(batch))))

    def confidences(self, inputs: Sequence[Tokens]) -> list[float]:
        """The top class's probability at the least sure word. In regression, minus the MLM loss."""
        if not self.problem.classes:
            return [-loss for loss in self.own_mlm_losses(inputs)]
        return self.each(
            inputs,
            lambda batch: [logits.softmax(1).amax(1).min().item() for logits in self.logits(batch)],
        )

    def own_mlm_losses(self, inputs: Sequence[Tokens]) -> list[float]:
        """Each input's loss on one masking, which is always the same."""

        def losses(batch: list[Tokens]) -> list[float]:
            return self.mlm_losses([[tokens] for tokens in batch], self.rngs(batch)).tolist()

        return self.each(inputs, losses)

    def rngs(self, inputs: Sequence[Tokens]) -> list[Generator]:
        return [content_rng(self.seed, tokens) for tokens in inputs]

    @torch.no_grad()
    def each(self, inputs: Sequence[Tokens], read: Callable[[list[Tokens]], list[T]]) -> list[T]:
        """`read` for every input, without dropout, in batches of like length."""
        self.network.eval()
        found: dict[int, T] = {}
        for batch in length_batches([len(tokens.ids) for tokens in inputs], _BATCH_TOKENS):
            found.update(zip(batch, read([inputs[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(inputs))]

"""TTT-NN (Hardt and Sun, 2024): a language model steps on a text's nearest neighbours in a pool.

The paper retrieves with the whole text that it then scores. Here only an opening retrieves, and
the unadapted model pays for that opening, so the bits are those of a code that can be decoded.
"""

import math
from dataclasses import dataclass

import torch
from torch.optim import Adam

from nlp_ttt.adaptation.frozen import Frozen, purpose_of
from nlp_ttt.adaptation.retrieval import Retriever
from nlp_ttt.adaptation.target import Target
from nlp_ttt.adaptation.tuning import copied, train_only, upper_weights
from nlp_ttt.methods.setwise import SetwiseMethod, require_causal
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import setting


def opening(tokens: Tokens, size: int) -> Tokens:
    """The start token, and the `size` that follow it."""
    ids, places = tokens.ids[: size + 1], tokens.words[:size]
    return Tokens(ids, tokens.segments[: len(ids)], places + 1, places, truncated=False)


@torch.no_grad()
def bits(model: TextModel, tokens: Tokens, skipped: int = 0) -> float:
    losses = model.problem.losses(model.logits([tokens]), [tokens], ())
    return losses[skipped:].sum().item() / math.log(2)


@dataclass(frozen=True, kw_only=True)
class TTTNN(SetwiseMethod):
    """A step of Adam on each of the `neighbours` that BM25 finds, the nearest first. The embeddings
    are frozen, and every text starts from the model as it came."""

    step_size: float = setting(2e-5, at_least=0)
    neighbours: int = setting(3, at_least=1, at_most=256)
    opening_tokens: int = setting(32, at_least=1)

    reads = "a target pool"

    def check(self, task: TextTask) -> None:
        require_causal(task)
        super().check(task)

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.step_size:
            return frozen.answers(target.inputs)
        return frozen.answers_once(
            purpose_of(self), target.inputs, lambda: self._all(frozen, target)
        )

    def _all(self, frozen: Frozen, target: Target) -> list[Answer]:
        model, moving = frozen.model, copied(frozen.model)
        pool = model.tokenizer.encode(target.extra.texts)
        retriever = Retriever("bm25", self.neighbours, model, pool)
        weights, original = upper_weights(moving), upper_weights(model)
        train_only(moving, weights)
        openings = [opening(tokens, self.opening_tokens) for tokens in target.inputs]
        answers = frozen.answers(openings)
        for index, (tokens, known) in enumerate(zip(target.inputs, openings, strict=True)):
            if tokens.size == known.size:
                continue
            optimizer = Adam(weights, self.step_size, fused=True)
            for neighbour in retriever.neighbours(known):
                moving.task_loss([neighbour], ()).backward()
                optimizer.step()
                optimizer.zero_grad()
            rest = bits(moving, tokens, skipped=len(known.words))
            answers[index] = Answer(answers[index].prediction + rest, adapted=True)
            with torch.no_grad():
                torch._foreach_copy_(weights, original)
        return answers

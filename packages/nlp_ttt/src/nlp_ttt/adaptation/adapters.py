"""The two ways to take a test-time method's steps. Neither is ever given a label.

`LowRankAdapter` is the fast one, for examples that arrive singly and start afresh. `PlainAdapter`
takes real SGD steps on a copy of the network: for batches, for weights that are never reset, and
for models with layers that `lowrank` does not know.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from nlp_ttt.adaptation.lowrank import Gradient, PerExample, added
from nlp_ttt.adaptation.retrieval import Retriever
from nlp_ttt.adaptation.rule import StepRule
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.tokens import Tokens, length_batches

# Each token's activations and gradients are kept until its example is predicted.
KEPT_TOKENS = 1024


class Choice(NamedTuple):
    """Only an example whose confidence is at most `threshold` is adapted to."""

    step_size: float
    threshold: float = math.inf


class Adapter(ABC):
    """It takes gradients in the precision of `model`, and answers in fp32.

    `source` is the training texts, for retrieval.
    """

    takes_gradients: ClassVar[bool] = True

    def __init__(self, method: StepRule, model: TextModel, source: Sequence[Tokens]) -> None:
        self.method, self.model, self._autocast = method, model.in_fp32(), model.autocast
        self._retriever = None
        if method.retrieval != "none":
            self._retriever = Retriever(method.retrieval, method.neighbours, model, source)

    @abstractmethod
    def answer(self, inputs: Sequence[Tokens], choice: Choice) -> list[Answer]:
        """Predictions for `inputs`, which arrive in this order."""

    def _step_losses(
        self, model: TextModel, groups: list[list[Tokens]], rngs: Sequence[Any]
    ) -> Tensor:
        return self.method.test_losses(replace(model, autocast=self._autocast), groups, rngs)

    def groups(self, inputs: Sequence[Tokens]) -> list[list[Tokens]]:
        """What is stepped on for each input: itself, and then its retrieved neighbours."""
        retriever = self._retriever
        return [[tokens, *(retriever.neighbours(tokens) if retriever else ())] for tokens in inputs]

    def _batches(self, groups: list[list[Tokens]], passes: int) -> list[list[int]]:
        return group_batches(groups, max(1, passes * self.method.rows_per_example))


def group_batches(groups: Sequence[Sequence[Tokens]], rows: int) -> list[list[int]]:
    """The groups' indices, in batches that are small enough if each group makes `rows` rows.

    A group with a text of several windows makes more rows than the others, so it goes alone.
    """
    lengths = [
        max(KEPT_TOKENS if tokens.further else len(tokens.ids) for tokens in group)
        for group in groups
    ]
    return list(length_batches(lengths, KEPT_TOKENS // rows))


def _confidences(model: TextModel, inputs: Sequence[Tokens], *choices: Choice) -> list[float]:
    gated = any(math.isfinite(choice.threshold) for choice in choices)
    return model.confidences(inputs) if gated else [0.0] * len(inputs)


class LowRankAdapter(Adapter):
    def answer(self, inputs: Sequence[Tokens], choice: Choice) -> list[Answer]:
        return self.answers(inputs, [choice])[0]

    def answers(self, inputs: Sequence[Tokens], choices: Sequence[Choice]) -> list[list[Answer]]:
        """`answer` for each of `choices`, which share what work they can."""
        model, sizes = self.model, list(dict.fromkeys(choice.step_size for choice in choices))
        confidences = _confidences(model, inputs, *choices)
        opens = [
            [confidence <= choice.threshold for confidence in confidences] for choice in choices
        ]
        gates = list(enumerate(zip(*opens, strict=True)))
        found: dict[tuple[int, float | None], Answer] = {}
        left = [index for index, gate in gates if not all(gate)]
        for index, answer in zip(left, model.answers([inputs[i] for i in left]), strict=True):
            found[index, None] = answer
        chosen = [index for index, gate in gates if any(gate)]
        groups = self.groups([inputs[index] for index in chosen])
        for batch in self._batches(groups, self.method.test_steps):
            by_size = self.logits([groups[place] for place in batch], sizes)
            for size, logits in zip(sizes, by_size, strict=True):
                for place, adapted in zip(batch, logits, strict=True):
                    answer = model.problem.answer(adapted, groups[place][0])
                    found[chosen[place], size] = answer._replace(adapted=True)
        return [
            [found[i, choice.step_size if is_open else None] for i, is_open in enumerate(gate)]
            for choice, gate in zip(choices, opens, strict=True)
        ]

    @torch.no_grad()
    def logits(self, groups: list[list[Tokens]], sizes: Sequence[float]) -> list[list[Tensor]]:
        """For each step size, the logits of each group's first text after steps on that group."""
        method, model, inputs = self.method, self.model, [group[0] for group in groups]
        model.network.eval()
        copies = PerExample(model.network, len(groups), method.weights == "norms")

        def descend(gradient: Gradient, size: float, rngs: Any, steps: int) -> Gradient:
            for _ in range(steps):
                with copies.stepped(gradient, size):
                    new = copies.gradient(partial(self._step_losses, model, groups, rngs))
                gradient = added(gradient, new)
            return gradient

        # The first gradient is taken at the fine-tuned weights, whatever the size.
        rngs, logits = model.rngs(inputs), []
        first = descend({}, 0, rngs, min(1, method.test_steps))
        for size in sizes:
            later = copy.deepcopy(rngs) if method.test_steps > 1 else None
            with copies.stepped(descend(first, size, later, method.test_steps - 1), size):
                logits.append(model.logits(inputs))
        return logits


class PlainAdapter(Adapter):
    def __init__(self, method: StepRule, model: TextModel, source: Sequence[Tokens]) -> None:
        super().__init__(method, model, source)
        self.moving = replace(self.model, network=copy.deepcopy(model.network).eval())
        self.weights, self._original = (
            version.network.shared_parameters(method.weights == "norms")
            for version in (self.moving, model)
        )

    @torch.no_grad()
    def reset(self) -> None:
        torch._foreach_copy_(self.weights, self._original)

    def answer(self, inputs: Sequence[Tokens], choice: Choice) -> list[Answer]:
        answers: list[Answer] = []
        for start in range(0, len(inputs), self.method.arrival):
            try:
                answers += self._answer_unit(inputs[start : start + self.method.arrival], choice)
            finally:
                if self.method.reset:
                    self.reset()
        return answers

    def _answer_unit(self, inputs: Sequence[Tokens], choice: Choice) -> list[Answer]:
        opens = [
            confidence <= choice.threshold
            for confidence in _confidences(self.moving, inputs, choice)
        ]
        chosen, left = (
            [tokens for tokens, is_open in zip(inputs, opens, strict=True) if is_open == wanted]
            for wanted in (True, False)
        )
        unadapted = iter(self.moving.answers(left))
        # A language model's text is its answer too, so it must be scored before any step on it.
        scored = self.moving.answers(chosen) if self.model.problem.is_causal else None
        groups, rngs = self.groups(chosen), self.model.rngs(chosen)
        for _ in range(self.method.test_steps if chosen else 0):
            self._step(groups, rngs, choice.step_size)
        adapted = (
            answer._replace(adapted=True) for answer in scored or self.moving.answers(chosen)
        )
        return [next(adapted if is_open else unadapted) for is_open in opens]

    def _step(self, groups: list[list[Tokens]], rngs: Sequence[Any], size: float) -> None:
        """SGD on the mean of the examples' losses, summed a few at a time to bound memory."""
        with torch.enable_grad():
            for batch in self._batches(groups, 1):
                part = [groups[i] for i in batch], [rngs[i] for i in batch]
                losses = self._step_losses(self.moving, *part)
                (losses.sum() / len(groups)).backward(inputs=self.weights)
        for weight in self.weights:
            if weight.grad is not None:
                weight.data.add_(weight.grad, alpha=-size)
                weight.grad = None

"""Questions whose answer is a span of a passage, as in SQuAD."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

import nlp_ttt.metrics as metrics
from nlp_ttt.problems.base import Answer, Problem
from nlp_ttt.tokens import Tokens

_LONGEST_ANSWER = 30  # In tokens.


@dataclass(frozen=True)
class Questions(Problem):
    """A text is a question and a passage. A label lists the right answers, each as its text and
    the character of the passage at which it starts, or -1 if that is not known.

    The outputs of all windows share one softmax, so that their scores can be compared.
    """

    classes: tuple[Any, ...] = ()
    main_metric: str = "f1"
    kind = "questions"
    metric = metrics.Answers
    head = "QuestionAnswering"

    def of_windows(self, outputs: Sequence[Tensor]) -> Tensor:
        joined = torch.cat(list(outputs)).T
        # A passage of control characters has no token. One made-up output stands for no answer.
        return joined if joined.numel() else joined.sum(dim=1, keepdim=True)

    def losses(
        self, logits: Sequence[Tensor], inputs: Sequence[Tokens], labels: Sequence[Any]
    ) -> Tensor:
        return torch.cat(list(map(self._losses, logits, inputs, labels)))

    def _losses(self, logits: Tensor, tokens: Tokens, label: Any) -> Tensor:
        """On the first right answer. Where windows overlap, either copy of a token is right."""
        text, start = label[0]
        start = start if start >= 0 else tokens.passage.find(text)
        first, stop = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
        starts, stops = np.concatenate([window.offsets for window in tokens.windows]).T
        right = np.stack([(starts <= first) & (first < stops), (starts < stop) & (stop <= stops)])
        if start < 0 or not right.any(axis=1).all():
            return 0 * logits[:, 0]
        wrong = torch.as_tensor(~right, device=logits.device)
        return -logits.log_softmax(dim=1).masked_fill(wrong, -math.inf).logsumexp(dim=1)

    def answer(self, logits: Tensor, tokens: Tokens) -> Answer:
        """The likeliest span that lies within one window."""
        best, text = -math.inf, ""
        sizes = [len(window.words) for window in tokens.windows]
        if not sum(sizes):
            return Answer(text, confidences=[0.0])
        by_window = logits.detach().log_softmax(dim=1).cpu().split(sizes, dim=1)
        for (firsts, lasts), window in zip(by_window, tokens.windows, strict=True):
            scores = firsts[:, None] + lasts
            allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(_LONGEST_ANSWER - 1)
            first, last = divmod(int(scores.where(allowed, -math.inf).argmax()), len(lasts))
            if (score := scores[first, last].item()) > best:
                best = score
                text = tokens.passage[window.offsets[first, 0] : window.offsets[last, 1]]
        return Answer(text.strip(), confidences=[math.exp(best)])

    def are_right(self, prediction: Any, label: Any) -> list[bool]:
        return [metrics.answer_scores(prediction, *self.scored([label]))[0] == 1]

    def error(self, prediction: Any, label: Any) -> float:
        return 1 - metrics.answer_scores(prediction, *self.scored([label]))[1]

    def scored(self, labels: Sequence[Any]) -> list[Any]:
        return [
            [label] if isinstance(label, str) else [text for text, _ in label] for label in labels
        ]

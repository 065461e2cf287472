"""Finds source texts to adapt on beside a test example. No test text is ever indexed."""

import os
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from nlp_ttt.model import TextModel
from nlp_ttt.tokens import Tokens

Scorer = Callable[[Tokens], NDArray[np.floating]]
"""How well each indexed text matches a query. A text that scores -inf is no match at all."""


class Retriever:
    def __init__(self, kind: str, count: int, model: TextModel, source: Sequence[Tokens]) -> None:
        self._count = count
        self._texts = list({tokens.ids.tobytes(): tokens for tokens in source}.values())
        self._score = {"bm25": _bm25, "embedding": _cosine, "random": _random}[kind](
            model, self._texts
        )

    def neighbours(self, query: Tokens) -> list[Tokens]:
        """Always `count` texts: the query stands in for those that cannot be found."""
        scores = self._score(query)
        best = np.argsort(-scores, kind="stable")[: self._count]
        found = [self._texts[index] for index in best if np.isfinite(scores[index])]
        return found + [query] * (self._count - len(found))


def _bm25(model: TextModel, texts: list[Tokens]) -> Scorer:
    """The terms are the model's own subwords, so "not" and rare fragments count."""
    # Importing bm25s starts JAX where that is installed, which by default takes most of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import bm25s

    def terms(tokens: Tokens) -> list[str]:
        return list(map(str, tokens.ids[tokens.ordinary])) or ["nothing"]

    index = bm25s.BM25()
    index.index(list(map(terms, texts)), show_progress=False)

    def score(query: Tokens) -> NDArray[np.floating]:
        scores = index.get_scores(terms(query))
        return np.where(scores > 0, scores, -np.inf)

    return score


def _cosine(model: TextModel, texts: list[Tokens]) -> Scorer:
    """Between the fine-tuned encoder's mean token vectors."""

    def embed(batch: list[Tokens]) -> list[NDArray[np.floating]]:
        with model.autocast():
            means = model.network.mean_states(model.tokenizer.pad(batch))
        return list(torch.nn.functional.normalize(means).cpu().numpy())

    index = np.array(model.each(texts, embed))
    return lambda query: index @ model.each([query], embed)[0]


def _random(model: TextModel, texts: list[Tokens]) -> Scorer:
    return lambda query: model.rngs([query])[0].spawn(1)[0].random(len(texts))

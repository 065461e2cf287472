"""Networks that turn a context into the weights of another network."""

import math

import torch
from torch import Tensor, nn

from transferbench.nn.stacked import stacked_mlp

_EMBEDDING_SIZE = 8
_CHUNK_PER_UNIT = 10


class ChunkedHypernetwork(nn.Module):
    """Emits `outputs` values a chunk at a time, from the context and a learned chunk embedding.

    It is sized to have about `budget` parameters. It maps `[members, contexts, context_size]`
    to `[members, contexts, values]`: whole chunks, of which the first `outputs` values count.
    """

    def __init__(self, context_size: int, outputs: int, budget: int) -> None:
        super().__init__()
        width = fit_width(context_size, budget)
        chunk_size = _CHUNK_PER_UNIT * width
        hidden = [width] if _size(1, context_size, budget) >= budget else [width, width]
        chunks = math.ceil(outputs / chunk_size)
        self.embeddings = nn.Parameter(torch.randn(1, chunks, _EMBEDDING_SIZE))
        self.network = stacked_mlp(
            _EMBEDDING_SIZE + context_size, *hidden, chunk_size, closing_relu=False
        )

    def forward(self, context: Tensor) -> Tensor:
        embeddings = self.embeddings.unsqueeze(1).expand(-1, context.shape[1], -1, -1)
        contexts = context.unsqueeze(2).expand(-1, -1, embeddings.shape[2], -1)
        chunks = self.network(torch.cat([embeddings, contexts], dim=-1))
        return chunks.flatten(2)


def fit_width(context_size: int, budget: int) -> int:
    """The hidden width at which a chunked hypernetwork about fills `budget`.

    A wider network has longer chunks and so fewer embeddings, which frees room to widen it again.
    """
    width = 1
    while True:
        quadratic, linear = _coefficients(context_size)
        room = max(0, budget - _embedding_parameters(width, budget))
        wider = int((math.sqrt(linear**2 + 4 * quadratic * room) - linear) / (2 * quadratic))
        if wider <= width or _size(wider, context_size, budget) > budget:
            return width
        width = wider


def _coefficients(context_size: int) -> tuple[int, int]:
    """The layers of width H have `quadratic * H² + linear * H` parameters."""
    return 1 + _CHUNK_PER_UNIT, context_size + _EMBEDDING_SIZE + 2 + _CHUNK_PER_UNIT


def _embedding_parameters(width: int, budget: int) -> int:
    return _EMBEDDING_SIZE * math.ceil(budget / (_CHUNK_PER_UNIT * width))


def _size(width: int, context_size: int, budget: int) -> int:
    quadratic, linear = _coefficients(context_size)
    return quadratic * width**2 + linear * width + _embedding_parameters(width, budget)

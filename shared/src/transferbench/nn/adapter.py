"""The Decision Adapter (Beukman et al., NeurIPS 2023): a block whose weights come from a context.

With one hidden layer it computes h + relu(W₂ relu(W₁h + b₁) + b₂). Generating the weights costs
many times more than applying them to a row, so they are generated once for a group of rows.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from transferbench.nn.hypernetwork import ChunkedHypernetwork
from transferbench.nn.stacked import stacked_mlp

Weights = list[tuple[Tensor, Tensor]]
"""For each layer, `[members * groups, inputs, outputs]` and `[members * groups, 1, outputs]`."""


class GroupedAdapter(nn.Module):
    """The adapter for stacked networks, on rows that are already grouped by context.

    Args:
        features: The size of its input and of its output.
        context_size: The size of a context.
        hidden: The sizes of its hidden layers.
        skip: Whether the input is added to the output.
        closing_relu: Whether the last layer has a ReLU, as in the authors' code. With it, the
            correction is never negative.
        budget: The chunked hypernetwork's parameters, as a multiple of those that it generates.
        unchunked: Hidden sizes of a plain network that takes the chunked one's place.
    """

    def __init__(
        self,
        features: int,
        context_size: int,
        hidden: Sequence[int] = (32,),
        *,
        skip: bool = True,
        closing_relu: bool = True,
        budget: float = 1.0,
        unchunked: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.skip, self.closing_relu = skip, closing_relu
        self._shapes = list(pairwise((features, *hidden, features)))
        self._sizes = [n for inputs, outputs in self._shapes for n in (inputs * outputs, outputs)]
        count = sum(self._sizes)
        self.hypernetwork: nn.Module
        if unchunked is None:
            self.hypernetwork = ChunkedHypernetwork(context_size, count, round(budget * count))
        else:
            self.hypernetwork = stacked_mlp(context_size, *unchunked, count, closing_relu=False)

    def generate(self, context: Tensor) -> Weights:
        """The weights for contexts `[members, groups, context_size]`."""
        values = self.hypernetwork(context).flatten(0, 1)
        # Slicing the spare values off first would copy the whole gradient once more.
        *parts, _ = values.split([*self._sizes, values.shape[1] - sum(self._sizes)], dim=1)
        return [
            (weight.contiguous().unflatten(1, (outputs, inputs)).mT, bias.unsqueeze(1))
            for (inputs, outputs), weight, bias in zip(
                self._shapes, parts[::2], parts[1::2], strict=True
            )
        ]

    def forward(self, rows: Tensor, weights: Weights) -> Tensor:
        """Adapt `rows` of shape `[members, groups, rows, features]`."""
        x = rows.flatten(0, 1)
        for layer, (weight, bias) in enumerate(weights, start=1):
            x = torch.baddbmm(bias, x, weight)
            if self.closing_relu or layer < len(weights):
                x = x.relu_()
        return rows + x.view_as(rows) if self.skip else x.view_as(rows)


class DecisionAdapter(nn.Module):
    """The adapter as an ordinary layer: `adapter(features, context)` has the shape of `features`.

    `features` is `[..., features]`, and `context` is `[..., context_size]` or broadcasts to it.
    Weights are generated once for each distinct context. The arguments are `GroupedAdapter`'s.
    """

    def __init__(
        self, features: int, context_size: int, hidden: Sequence[int] = (32,), **options: Any
    ) -> None:
        super().__init__()
        self.block = GroupedAdapter(features, context_size, hidden, **options)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        rows = features.reshape(-1, features.shape[-1])
        if not len(rows):
            return features
        contexts = context.reshape(-1, context.shape[-1])
        group = torch.arange(len(contexts), device=rows.device)
        # Equal contexts that each need their own gradient cannot be merged.
        if not (context.requires_grad and torch.is_grad_enabled()):
            contexts, group = contexts.unique(dim=0, return_inverse=True)
        group = group.view(context.shape[:-1]).expand(features.shape[:-1]).flatten()

        # Groups are padded to the largest; `place` is each row's position within its own.
        counts = group.bincount(minlength=len(contexts))
        place = group.argsort(stable=True).argsort() - (counts.cumsum(0) - counts)[group]
        padded = rows.new_zeros(len(contexts), int(counts.max()), rows.shape[-1])
        padded = padded.index_put((group, place), rows)
        adapted = self.block(padded[None], self.block.generate(contexts[None]))
        return adapted[0, group, place].view(features.shape)

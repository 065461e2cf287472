"""A different SGD step for each example of a batch, without writing to the weights.

If a linear layer saw inputs xₜ and its outputs had gradients gₜ, a step of size η turns it into
x ↦ Wx + b − η Σₜ gₜ (xₜ·x + 1). So each example keeps its own xₜ and gₜ, and hooks add that sum to
the shared layer's output. An embedding is a linear layer on one-hot inputs, and LayerNorm's
gradient is two vectors. Nothing needs resetting, and no weight gradient is ever computed.

Every tensor here is `[examples, tokens, size]`, where an example's tokens span all of its rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nlp_ttt.model import TwoHeads


class Factors(NamedTuple):
    """One layer's gradient for each example. For LayerNorm, those of its scale and of its bias."""

    inputs: Tensor
    gradients: Tensor


Gradient = dict[nn.Module, Factors]


class PerExample:
    """The model as `examples` copies, which own equally many consecutive rows of each batch."""

    def __init__(self, model: TwoHeads, examples: int) -> None:
        self._examples = examples
        self._words, self._decoder = model.encoder.get_input_embeddings(), model.decoder
        self._tied = self._decoder.weight is self._words.weight
        self._layers = [*model.shared_layers(), *([self._decoder] if self._tied else [])]

    @contextmanager
    def stepped(self, gradients: Sequence[Gradient], size: float, rows: int) -> Iterator[None]:
        """Within this, batches of `rows` meet each copy after its steps along `gradients`."""

        def spread(layer: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            # Position ids come as one row for the whole batch, but each copy has its own table.
            return arguments[0].expand(rows, -1)

        def correct(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            for gradient in gradients:
                change = self._change(layer, self._by_example(arguments[0]), gradient)
                output = output.add(change.view_as(output).to(output.dtype), alpha=-size)
            return output

        with ExitStack() as hooks:
            for layer in self._layers:
                if isinstance(layer, nn.Embedding):
                    hooks.enter_context(layer.register_forward_pre_hook(spread))
                hooks.enter_context(layer.register_forward_hook(correct))
            yield

    def gradient(self, losses: Callable[[], Tensor]) -> Gradient:
        """The gradient of each copy's loss. Call it within `stepped`."""
        inputs: dict[nn.Module, Tensor] = {}
        outputs: list[Tensor] = []

        def record(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> None:
            inputs[layer] = self._by_example(arguments[0].detach())
            outputs.append(output)

        with ExitStack() as hooks, torch.enable_grad():
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_hook(record))
            gradients = torch.autograd.grad(losses().sum(), outputs)
        return {
            layer: _factors(layer, seen, self._by_example(gradient))
            for (layer, seen), gradient in zip(inputs.items(), gradients, strict=True)
        }

    def _by_example(self, rows: Tensor) -> Tensor:
        return rows.reshape(self._examples, -1, *rows.shape[2:])

    def _change(self, layer: nn.Module, x: Tensor, gradient: Gradient) -> Tensor:
        """What adding `gradient` to the weights would add to the layer's output."""
        inputs, gradients = gradient[layer]
        if isinstance(layer, nn.LayerNorm):
            return torch.addcmul(gradients, _normalised(layer, x), inputs)
        if isinstance(layer, nn.Embedding):
            change = (x.unsqueeze(2) == inputs.unsqueeze(1)).to(gradients.dtype) @ gradients
            if layer is self._words and self._tied:  # The decoder's use moves every word's row.
                features, errors = gradient[self._decoder]
                columns = x.unsqueeze(1).expand(-1, errors.shape[1], -1)
                change = change + errors.gather(2, columns).mT @ features
            return change
        overlaps = x @ inputs.mT
        if layer is self._decoder:  # Its bias stays fixed, but the lookups move its matrix too.
            ids, moves = gradient[self._words]
            columns = ids.unsqueeze(1).expand(-1, x.shape[1], -1)
            return (overlaps @ gradients).scatter_add(2, columns, x @ moves.mT)
        return (overlaps + 1) @ gradients


def _factors(layer: nn.Module, inputs: Tensor, gradients: Tensor) -> Factors:
    if isinstance(layer, nn.LayerNorm):
        scale = (gradients * _normalised(layer, inputs)).sum(dim=1, keepdim=True)
        return Factors(scale, gradients.sum(dim=1, keepdim=True))
    if isinstance(layer, nn.Embedding) and layer.padding_idx is not None:
        gradients = gradients * (inputs != layer.padding_idx).unsqueeze(2)
    return Factors(inputs, gradients)


def _normalised(layer: Any, x: Tensor) -> Tensor:
    return nn.functional.layer_norm(x, layer.normalized_shape, eps=layer.eps)

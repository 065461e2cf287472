"""A different SGD step for each example of a batch, without writing to the weights.

A linear layer computes y = Wx + b at each token. Say that one example's loss L passed through it
at tokens t = 1…T, with inputs xₜ and output gradients gₜ = ∂L/∂yₜ. By the chain rule,

    ∂L/∂W = Σₜ gₜ xₜᵀ        ∂L/∂b = Σₜ gₜ

so the gradient of W has rank at most T. After a step of size η, the layer maps a new input x to

    (W − η ∂L/∂W) x + (b − η ∂L/∂b)  =  Wx + b − η Σₜ gₜ (xₜ·x + 1).

The first part is the shared layer's output, and the sum needs only the example's `Factors`, xₜ and
gₜ. Hooks add it, so no matrix of the size of W is formed and nothing needs resetting. The other
layers follow from the same rule:

    embedding, y = E[i]         is linear in a one-hot input:   y − η Σₜ gₜ [iₜ = i]
    LayerNorm, y = γ ⊙ n + β    with n the normalised input:    y − η (n ⊙ Σₜ gₜ ⊙ nₜ + Σₜ gₜ)

The MLM head's decoder, z = Eh + c, usually shares E with the word embeddings. With its inputs hₛ
and output gradients eₛ at the masked positions s, E's gradient has two parts, and each use of E
feels the other's too:

    the embedding of word i     also moves by    −η Σₛ eₛ[i] hₛ
    the logit of word v         also moves by    −η Σₜ [iₜ = v] (gₜ·h)

A second step, or a second use of a layer, appends terms to these sums. The inner product of two
gradients, with factors (xₜ, gₜ) and (aᵤ, dᵤ), needs no matrix either:

    Σᵤ dᵤ · Σₜ gₜ (xₜ·aᵤ + 1)

Every tensor here is `[examples, tokens, size]`, where an example's tokens span all of its rows.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import nlp_ttt.onednn as onednn
from nlp_ttt.heads import TwoHeads

_KNOWN_LAYERS = (nn.Linear, onednn.Linear, nn.Embedding, nn.LayerNorm)


class Factors(NamedTuple):
    """One use of a layer. For LayerNorm, they are the gradients of its scale and of its bias."""

    inputs: Tensor
    gradients: Tensor


Gradient = dict[nn.Module, list[Factors]]
"""Each example's gradient, as a sum over the uses of each layer."""


def added(first: Gradient, second: Gradient) -> Gradient:
    return {layer: first.get(layer, []) + second.get(layer, []) for layer in first | second}


@torch.no_grad()
def has_low_rank_steps(network: TwoHeads, norms_only: bool = False) -> bool:
    """Whether `PerExample` gives the true steps for this network.

    Every layer must be of a kind above, and see the batch's tokens row by row. A small batch shows
    that: tables of relative positions, for one, are read directly or with other shapes.
    """
    layers, words = network.shared_layers(norms_only), network.encoder.get_input_embeddings()
    if any(type(layer) not in _KNOWN_LAYERS for layer in layers):
        return False
    decoder = network.decoder
    if decoder is not None and len(decoder.weight) != len(words.weight):
        return False  # The MLM head reaches the vocabulary in some other way.
    rows, length, was_training = 3, 5, network.training
    calls: list[tuple[nn.Module, bool]] = []

    def record(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        shape = tuple(arguments[0].shape) if arguments else ()
        is_table = isinstance(layer, nn.Embedding)
        fits = shape in ((rows, length), (1, length)) if is_table else shape[:-1] == (rows, length)
        calls.append((layer, fits))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(record))
        ones = torch.ones(rows, length, dtype=torch.long, device=words.weight.device)
        network.eval().encoder(input_ids=ones, attention_mask=ones)
    network.train(was_training)
    is_called = {layer for layer, _ in calls} == set(layers)
    return is_called and all(fits for _, fits in calls) and (norms_only or calls[0][0] is words)


class PerExample:
    """The network as `examples` copies, which own equally many consecutive rows of each batch."""

    def __init__(self, network: TwoHeads, examples: int, norms_only: bool = False) -> None:
        self._network, self._examples = network, examples
        self._words, self._decoder = network.encoder.get_input_embeddings(), network.decoder
        tied = self._decoder and self._decoder.weight is self._words.weight and not norms_only
        self._layers = [*network.shared_layers(norms_only), *([self._decoder] if tied else [])]

    @contextmanager
    def stepped(self, gradient: Gradient, size: float) -> Iterator[None]:
        """Within this, each copy has taken a step of `size` against its part of `gradient`."""
        rows = 0

        def count(layer: nn.Module, arguments: tuple[Tensor]) -> None:
            nonlocal rows
            rows = len(arguments[0])

        def spread(layer: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            # Position ids come as one row for the whole batch, but each copy has its own table.
            return arguments[0].expand(rows, -1)

        def correct(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            for change in self._changes(layer, self._by_example(arguments[0]), gradient):
                output = output.add(change.view_as(output).to(output.dtype), alpha=-size)
            return output

        with ExitStack() as hooks:
            hooks.enter_context(self._words.register_forward_pre_hook(count))
            for layer in self._layers:
                if isinstance(layer, nn.Embedding):
                    hooks.enter_context(layer.register_forward_pre_hook(spread))
                hooks.enter_context(layer.register_forward_hook(correct))
            yield

    def gradient(self, losses: Callable[[], Tensor], differentiable: bool = False) -> Gradient:
        """The gradient of each copy's loss. Call it within `stepped`."""
        uses: list[tuple[nn.Module, Tensor, Tensor]] = []

        def record(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            if torch.is_grad_enabled():
                if not output.requires_grad:
                    # The graph starts here. A model may write to the copy, but not to a leaf.
                    output = output.requires_grad_().clone()
                uses.append((layer, arguments[0], output))
            return output

        with ExitStack() as hooks, torch.enable_grad():
            if not differentiable:
                hooks.enter_context(_frozen(self._network))
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_hook(record))
            total, outputs = losses().sum(), [output for *_, output in uses]
            slopes = torch.autograd.grad(
                total, outputs, create_graph=differentiable, allow_unused=True
            )
        gradient: Gradient = {}
        for (layer, seen, _), slope in zip(uses, slopes, strict=True):
            if slope is not None:
                seen = self._by_example(seen if differentiable else seen.detach())
                gradient.setdefault(layer, []).append(
                    _factors(layer, seen, self._by_example(slope))
                )
        return gradient

    def dot(self, first: Gradient, second: Gradient) -> Tensor:
        """Inner products `[2, examples]`: over all weights, and over all but the embeddings."""
        sums = []
        for layer, uses in first.items():
            for inputs, gradients in uses:
                if isinstance(layer, nn.LayerNorm):
                    products = [inputs * scale + gradients * bias for scale, bias in second[layer]]
                else:
                    products = [
                        gradients * change for change in self._changes(layer, inputs, second)
                    ]
                total = torch.stack([product.float().sum(dim=(1, 2)) for product in products]).sum(
                    dim=0
                )
                inner = not isinstance(layer, nn.Embedding) and layer is not self._decoder
                sums.append(torch.stack([total, total * inner]))
        return torch.stack(sums).sum(dim=0)

    def _by_example(self, rows: Tensor) -> Tensor:
        return rows.reshape(self._examples, -1, *rows.shape[2:])

    def _uses(self, layer: nn.Module, gradient: Gradient) -> Iterator[Factors]:
        """Factors from a pass in bf16 are kept small, and widened one layer at a time."""
        dtype = self._words.weight.dtype
        for inputs, gradients in gradient.get(layer, ()):
            is_ids = isinstance(layer, nn.Embedding)
            yield Factors(inputs if is_ids else inputs.to(dtype), gradients.to(dtype))

    def _changes(self, layer: nn.Module, x: Tensor, gradient: Gradient) -> Iterator[Tensor]:
        """The terms that adding `gradient` to the weights would add to the layer's output."""
        for inputs, gradients in self._uses(layer, gradient):
            if isinstance(layer, nn.LayerNorm):
                yield torch.addcmul(gradients, _normalised(layer, x), inputs)
            elif isinstance(layer, nn.Embedding):
                yield (x.unsqueeze(2) == inputs.unsqueeze(1)).to(gradients.dtype) @ gradients
            else:  # The decoder's bias belongs to the MLM head, which stays fixed.
                moves_bias = layer.bias is not None and layer is not self._decoder
                yield (x @ inputs.mT + float(moves_bias)) @ gradients
        # The word embeddings and the decoder are one matrix, so each moves the other.
        if layer is self._words:
            for features, errors in self._uses(self._decoder, gradient):
                yield errors.gather(2, x.unsqueeze(1).expand(-1, errors.shape[1], -1)).mT @ features
        if layer is self._decoder:
            for ids, moves in self._uses(self._words, gradient):
                overlaps = x @ moves.mT
                empty = overlaps.new_zeros(*x.shape[:2], len(self._words.weight))
                yield empty.scatter_add_(2, ids.unsqueeze(1).expand_as(overlaps), overlaps)


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    """Within this, no weight takes a gradient.

    `onednn.Linear` cannot see which gradients were asked for. For a weight that takes one, it
    would form the very matrix that this module avoids, which adds half to the cost of a step.
    """
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        for weight in weights:
            weight.requires_grad_(False)
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


def _factors(layer: nn.Module, inputs: Tensor, gradients: Tensor) -> Factors:
    if isinstance(layer, nn.LayerNorm):
        scale = (gradients * _normalised(layer, inputs)).sum(dim=1, keepdim=True)
        return Factors(scale, gradients.sum(dim=1, keepdim=True) * (layer.bias is not None))
    if isinstance(layer, nn.Embedding) and layer.padding_idx is not None:
        gradients = gradients * (inputs != layer.padding_idx).unsqueeze(2)
    return Factors(inputs, gradients)


def _normalised(layer: Any, x: Tensor) -> Tensor:
    return nn.functional.layer_norm(x, layer.normalized_shape, eps=layer.eps)

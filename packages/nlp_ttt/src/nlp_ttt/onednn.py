"""Linear layers that multiply in fp32 with oneDNN. `transferbench.nn.onednn` says why."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from transferbench.nn import onednn

# For a smaller matrix, the cost of calling oneDNN from Python outweighs its gain.
_FEWEST_WEIGHTS = 256 * 256
# oneDNN repacks both factors of a weight's gradient, which fewer rows than this do not repay.
_FEWEST_ROWS = 64


class _Product(torch.autograd.Function):
    """`rows @ weight.T + bias`. Its backward pass calls it again, so it has second derivatives."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        needs_rows, needs_weight, _ = context.needs_input_grad
        context.save_for_backward(rows if needs_weight else None, weight if needs_rows else None)
        return onednn.linear(rows, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (rows, weight) = gradients, context.saved_tensors
        return (
            None if weight is None else _Product.apply(gradient, weight.T, None),
            None if rows is None else _weight_gradient(gradient, rows),
            gradient.sum(dim=0) if context.needs_input_grad[2] else None,
        )


def _weight_gradient(gradient: Tensor, rows: Tensor) -> Tensor:
    if len(rows) < _FEWEST_ROWS:
        return gradient.T @ rows
    return _Product.apply(gradient.T, rows.T, None)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `nn.functional.linear`, to which it leaves all but plain fp32 on a CPU."""
    is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not is_plain or not x.numel():
        return nn.functional.linear(x, weight, bias)
    return _Product.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class TransposedLinear(Conv1D):
    """GPT-2's linear layer, which stores its matrix as `[inputs, outputs]`."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)


def convert(network: nn.Module) -> None:
    """Make its large linear layers use oneDNN. Their weights, names and hooks stay as they are."""
    replacements: dict[type, type] = {nn.Linear: Linear, Conv1D: TransposedLinear}
    layer: Any
    for layer in network.modules():
        if type(layer) in replacements and layer.weight.numel() >= _FEWEST_WEIGHTS:
            layer.__class__ = replacements[type(layer)]

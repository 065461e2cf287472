"""Recurrent layers on torch's fused kernels, with ordinary or stacked inputs.

A stacked cell gives each input (state, action, reward, done) its own block of units, and keeps
the recurrent matrix full. That is an ordinary cell whose input matrix is block-diagonal in every
gate, so a mask on that matrix is all it takes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

CELLS: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class _Masked(nn.Module):
    mask: Tensor

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.register_buffer("mask", mask)

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.mask


def stacked_cell(kind: str, input_sizes: Sequence[int], allocation: Sequence[int]) -> nn.RNNBase:
    """A layer in which the k-th input feeds only the k-th block, of `allocation[k]` units."""
    cell = CELLS[kind](sum(input_sizes), sum(allocation))
    weight = cell.get_parameter("weight_ih_l0")
    blocks = [torch.ones(units, size) for units, size in zip(allocation, input_sizes, strict=True)]
    mask = torch.block_diag(*blocks).repeat(len(weight) // sum(allocation), 1)
    with torch.no_grad():
        fan_in = mask.sum(dim=1, keepdim=True)
        weight.uniform_(-1, 1).mul_(mask / fan_in.sqrt())
    parametrize.register_parametrization(cell, "weight_ih_l0", _Masked(mask))
    return cell

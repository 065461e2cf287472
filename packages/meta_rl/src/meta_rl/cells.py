"""Recurrent layers with ordinary or stacked inputs.

A stacked cell gives each input (state, action, reward, done) its own block of units, and keeps
the recurrent matrix full. That is an ordinary cell whose input matrix is block-diagonal in every
gate, so a mask on that matrix is all it takes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from meta_rl.kernels import GRU, LSTM, RNN

CELLS: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {"rnn": RNN, "gru": GRU, "lstm": LSTM}
_GATES = {"rnn": 1, "gru": 3, "lstm": 4}


class _Masked(nn.Module):
    mask: Tensor

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.register_buffer("mask", mask)

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.mask


def stacked_cell(
    kind: str, input_sizes: Sequence[int], allocation: Sequence[int], separate: bool = False
) -> nn.RNNBase:
    """A layer in which the k-th input feeds only the k-th block, of `allocation[k]` units.

    With `separate`, the recurrent matrix is block-diagonal too, and the blocks never mix.
    """
    cell = CELLS[kind](sum(input_sizes), sum(allocation))
    _keep_blocks(cell, "weight_ih_l0", allocation, input_sizes)
    if separate:
        _keep_blocks(cell, "weight_hh_l0", allocation, allocation)
    return cell


def _keep_blocks(cell: nn.Module, name: str, rows: Sequence[int], columns: Sequence[int]) -> None:
    weight = cell.get_parameter(name)
    blocks = [torch.ones(shape) for shape in zip(rows, columns, strict=True)]
    mask = torch.block_diag(*blocks).repeat(len(weight) // sum(rows), 1)
    with torch.no_grad():
        fan_in = mask.sum(dim=1, keepdim=True)
        weight.uniform_(-1, 1).mul_(mask / fan_in.sqrt())
    parametrize.register_parametrization(cell, name, _Masked(mask))


def matched_size(
    kind: str, input_sizes: Sequence[int], allocation: Sequence[int], outputs: int
) -> int:
    """The ordinary cell's size at which cell and head have the stacked ones' parameter count."""

    def count(units: int, input_weights: int) -> int:
        return _GATES[kind] * (input_weights + units * (units + 2)) + units * outputs

    blocks = sum(units * size for units, size in zip(allocation, input_sizes, strict=True))
    wanted, sizes = count(sum(allocation), blocks), range(1, sum(allocation) + 1)
    return min(sizes, key=lambda units: abs(count(units, units * sum(input_sizes)) - wanted))


class Blinded(nn.Module):
    """A cell that gets zeros in place of its `index`-th input."""

    mask: Tensor

    def __init__(self, cell: Any, input_sizes: Sequence[int], index: int) -> None:
        super().__init__()
        self.cell, self.hidden_size = cell, cell.hidden_size
        parts = [torch.full((size,), float(k != index)) for k, size in enumerate(input_sizes)]
        self.register_buffer("mask", torch.cat(parts))

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        return self.cell(inputs * self.mask, memory)

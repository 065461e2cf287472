"""Torch's one-layer cells, with the two cases that it is slow at on a CPU done another way."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable
from torch.nn.functional import linear


def _weights(cell: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return cell.weight_ih_l0, cell.weight_hh_l0, cell.bias_ih_l0, cell.bias_hh_l0


class LSTM(nn.LSTM):
    """The fused kernel repacks its weights on every call, which a single step cannot repay."""

    def forward(self, inputs: Any, memory: Any = None) -> Any:
        if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
            # Torch picks its kernel by the input's type, and oneDNN's has no bf16 on AVX2.
            inputs = inputs.to(torch.get_autocast_dtype("cpu"))
        if len(inputs) > 1 or memory is None or torch.is_autocast_enabled(inputs.device.type):
            return super().forward(inputs, memory)
        hidden, cell = torch.lstm_cell(inputs[0], (memory[0][0], memory[1][0]), *_weights(self))
        return hidden[None], (hidden[None], cell[None])


class RNN(nn.RNN):
    """There is no fused kernel, and autograd's bookkeeping for each step outweighs the step."""

    def forward(self, inputs: Any, memory: Any = None) -> Any:
        if memory is not None or inputs.device.type != "cpu":
            return super().forward(inputs, memory)
        weight, recurrent, bias, recurrent_bias = _weights(self)
        with torch.autocast("cpu", enabled=False):
            drive = linear(inputs, weight, bias + recurrent_bias)
            states = _TanhRecurrence.apply(drive, recurrent)
        return states, states[-1:]


class _TanhRecurrence(Function):
    """hₜ = tanh(driveₜ + U hₜ₋₁), from a state of zeros."""

    @staticmethod
    def forward(ctx: Any, drive: Tensor, recurrent: Tensor) -> Tensor:
        states, transposed = drive.clone(), recurrent.T.contiguous()
        first, *later = states.unbind()
        state = first.tanh_()
        for step in later:
            state = step.addmm_(state, transposed).tanh_()
        ctx.save_for_backward(states, recurrent)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        states, recurrent = ctx.saved_tensors
        drive = gradient.clone(memory_format=torch.contiguous_format)
        *earlier, (last, slope) = zip(drive, 1 - states.square(), strict=True)
        from_next_step = last.mul_(slope)
        for step, slope in reversed(earlier):
            from_next_step = step.addmm_(from_next_step, recurrent).mul_(slope)
        return drive, drive[1:].flatten(0, 1).T @ states[:-1].flatten(0, 1)

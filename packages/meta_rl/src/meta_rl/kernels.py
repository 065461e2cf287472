"""Torch's one-layer cells, with the cases that it is slow at on a CPU done another way."""

from itertools import pairwise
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


class GRU(nn.GRU):
    """As with `RNN`, a sequence is one node for autograd, which records nothing for each step."""

    def forward(self, inputs: Any, memory: Any = None) -> Any:
        if not inputs.is_cpu:
            return super().forward(inputs, memory)
        weight, recurrent, bias, recurrent_bias = weights = _weights(self)
        inputs = inputs.to(weight.dtype)
        if memory is None:
            memory = inputs.new_zeros(1, inputs.shape[1], self.hidden_size)
        initial = memory[0].to(weight.dtype)
        with torch.autocast("cpu", enabled=False):
            if len(inputs) == 1:
                states = torch.gru_cell(inputs[0], initial, *weights)[None]
            else:
                drive = linear(inputs, weight, bias)
                states = _GatedRecurrence.apply(drive, initial, recurrent, recurrent_bias)
        return states, states[-1:]


class _GatedRecurrence(Function):
    """The GRU's steps, given the inputs' `drive` d = W x + b.

    u = U hₜ₋₁ + c, in three parts as d is
    r = sigmoid(d₁ + u₁), which resets
    z = sigmoid(d₂ + u₂), which keeps
    n = tanh(d₃ + r u₃), the candidate
    hₜ = z hₜ₋₁ + (1 - z) n
    """

    @staticmethod
    def forward(
        ctx: Any, drive: Tensor, initial: Tensor, recurrent: Tensor, bias: Tensor
    ) -> Tensor:
        size, transposed = initial.shape[-1], recurrent.T.contiguous()
        # Each step turns its row of `parts` into r, z and u₃, and that of `candidates` into n.
        parts, candidates = drive + bias, drive[..., 2 * size :].clone()
        resets, keeps, recalled = parts.split(size, dim=-1)
        recalled[:] = bias[2 * size :]
        states, state = torch.empty_like(candidates), initial
        columns = (parts, parts[..., : 2 * size], resets, keeps, recalled, candidates, states)
        for part, gates, reset, keep, recall, candidate, out in zip(*columns, strict=True):
            part.addmm_(state, transposed)
            gates.sigmoid_()
            state = torch.lerp(candidate.addcmul_(reset, recall).tanh_(), state, keep, out=out)
        ctx.save_for_backward(initial, recurrent, parts, candidates, states)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        initial, recurrent, parts, candidates, states = ctx.saved_tensors
        resets, keeps, recalled = parts.chunk(3, dim=-1)
        previous = torch.cat([initial[None], states[:-1]])
        # The slopes ∂hₜ/∂d₃ and ∂hₜ/∂u need no gradient from later steps, so all come at once.
        written = 1 - keeps
        candidate_slopes = (1 - candidates.square()).mul_(written)
        slopes = parts.new_empty(*states.shape[:2], 3, states.shape[2])
        for_reset, for_keep, for_recalled = slopes.unbind(2)
        torch.mul(candidate_slopes, resets, out=for_recalled)
        torch.mul(for_recalled, (1 - resets).mul_(recalled), out=for_reset)
        torch.mul(previous - candidates, written.mul_(keeps), out=for_keep)
        # ∂L/∂hₜ₋₁ gains z ∂L/∂hₜ + Uᵀ ∂L/∂u. The loop scales `slopes` into ∂L/∂u.
        for_states = torch.cat([torch.zeros_like(initial)[None], gradient])
        for_parts = slopes.flatten(2)
        steps = zip(slopes, for_parts, keeps, pairwise(for_states), strict=True)
        for slope, for_part, keep, (earlier, later) in reversed(list(steps)):
            slope.mul_(later.unsqueeze(1))
            earlier.addcmul_(later, keep).addmm_(for_part, recurrent)
        rows = for_parts.flatten(0, 1)
        for_recurrent, for_bias = rows.T @ previous.flatten(0, 1), rows.sum(dim=0)
        # ∂L/∂d equals ∂L/∂u for the two gates, so only the third part is written anew.
        torch.mul(candidate_slopes, for_states[1:], out=for_recalled)
        return for_parts, for_states[0], for_recurrent, for_bias

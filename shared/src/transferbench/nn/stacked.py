"""Independent networks that run as one, in batched matrix products.

Every parameter and every input has a leading axis of members, such as seeds or twin critics. A
network is written and initialised for a single member, and `stack` joins such networks.
"""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_WIDENING = 8


class StackedLinear(nn.Module):
    """An affine map for each member: `[members, ..., inputs]` to `[members, ..., outputs]`."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool = False) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(1, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(1, 1, outputs).uniform_(-bound, bound))
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        y = self._affine(x.reshape(len(x), -1, x.shape[-1]))
        return (y.relu_() if self.relu else y).view(*x.shape[:-1], -1)

    def _affine(self, rows: Tensor) -> Tensor:
        _, inputs, outputs = self.weight.shape
        if outputs >= _WIDENING * inputs and rows.shape[1] > inputs:
            # Writing the output is most of the cost here, and `baddbmm` writes it twice.
            return torch.bmm(pad(rows, (0, 1), value=1), torch.cat([self.weight, self.bias], dim=1))
        return torch.baddbmm(self.bias, rows, self.weight)


class Head(StackedLinear):
    """An output layer that stays in fp32: bf16 cannot tell a value of 100 from one of 100.25."""

    def _affine(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            if not rows.is_cpu:
                return torch.baddbmm(self.bias, rows.to(self.weight.dtype), self.weight)
            return _NarrowProduct.apply(rows, self.weight) + self.bias


class _NarrowProduct(torch.autograd.Function):
    """`rows @ weight` for a few outputs, which a CPU does up to ten times faster transposed.

    Autograd would then return the rows' gradient transposed too, and lose the gain in copies.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        # Always a copy: once compiled, torch 2.11 passes no gradient through an output's alias.
        return _packed((_packed(weight.mT) @ rows.to(weight.dtype).mT).mT)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (rows, weight), (for_rows, for_weight) = ctx.saved_tensors, ctx.needs_input_grad
        gradient = gradient.to(rows.dtype)
        return (
            _packed(gradient) @ _packed(weight.mT.to(rows.dtype)) if for_rows else None,
            (_packed(gradient.mT) @ rows).mT.to(weight.dtype) if for_weight else None,
        )


def _packed(values: Tensor) -> Tensor:
    """`contiguous` leaves any stride on an axis of length 1, and an odd one takes a slow kernel."""
    return values.clone(memory_format=torch.contiguous_format)


def stacked_mlp(*sizes: int, closing_relu: bool = True) -> nn.Sequential:
    """Layers from `sizes[0]` inputs to `sizes[-1]` outputs, with ReLUs between them."""
    last = len(sizes) - 2
    return nn.Sequential(
        *(
            StackedLinear(inputs, outputs, relu=closing_relu or index < last)
            for index, (inputs, outputs) in enumerate(pairwise(sizes))
        )
    )


def stack(networks: Sequence[ModuleT]) -> ModuleT:
    """One network whose members are those of `networks`, in order."""
    joined = copy.deepcopy(networks[0])
    for parameter, *parts in zip(*(n.parameters() for n in (joined, *networks)), strict=True):
        parameter.data = torch.cat([part.detach() for part in parts])
    return joined


@torch.no_grad()
def clip_member_norms(parameters: Sequence[Tensor], max_norm: float) -> None:
    """`clip_grad_norm_` for each member alone, so that one's large gradient slows no other."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norms = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1).norm(dim=1)
    factors = (max_norm / (norms + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factors.view(-1, *[1] * (gradient.ndim - 1)))


def member_state(network: nn.Module, index: int, count: int) -> dict[str, Tensor]:
    """The state of the `index`-th of the `count` networks that were stacked into `network`."""
    return {name: value.chunk(count)[index] for name, value in network.state_dict().items()}

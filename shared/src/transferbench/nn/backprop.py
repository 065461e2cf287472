"""Forward and backward passes through stacked ReLU layers, written out for a CPU.

At the sizes of control networks, autograd spends about as long on its bookkeeping and on fresh
arrays as on the matrix products. Here every array is reused. Rows lie along the last axis,
`[members, size, rows]`, which makes the products of a narrow output layer several times faster.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed, nn

from transferbench.nn import onednn
from transferbench.nn.stacked import Head, StackedLinear
from transferbench.training.trainer import Trainer

_relu_backward = torch.ops.aten.threshold_backward.grad_input


def can_write_out(trainer: Trainer, layers: Sequence[nn.Module]) -> bool:
    """Whether `Backprop` gives these layers the gradients that `trainer.optimize` would."""
    together = distributed.is_available() and distributed.is_initialized()
    return (
        (trainer.device.type, trainer.precision, together) == ("cpu", "fp32", False)
        and all(type(layer) in (StackedLinear, Head) for layer in layers)
        and [layer.relu for layer in layers] == [True] * (len(layers) - 1) + [False]
        and all(parameter.requires_grad for layer in layers for parameter in layer.parameters())
    )


class Backprop:
    """Layers y = relu(Wᵀx + b), of which the last has no ReLU. Use it under `torch.no_grad`.

    Each `forward` allows one backward pass, and what a method returns is overwritten by the next
    call. It reads the layers' parameters where they are, and keeps no state worth saving.
    """

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        self._layers = [
            (layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in layers
        ]
        self._activations = [torch.empty(0) for _ in range(len(layers) + 1)]
        self._scratch = torch.empty(0)

    def forward(self, inputs: Tensor) -> Tensor:
        self._activations[0] = x = inputs
        for (weight, bias), y in zip(self._layers, self._activations[1:], strict=True):
            y.resize_(len(x), weight.shape[2], x.shape[2])
            if x.shape[2] == 1:  # One row, as in acting: several times faster as xᵀW.
                row = x.reshape(len(x), 1, -1)
                torch.baddbmm(bias, row, weight, out=y.view(bias.shape))
            else:
                onednn.bmm(weight.mT, x, bias=bias.mT, out=y)
            x = y
            if y is not self._activations[-1]:
                y.relu_()
        return x

    def set_gradients(self, gradient: Tensor) -> None:
        """From ∂L/∂outputs, set every `grad`: ∂L/∂W = x (∂L/∂y)ᵀ, and ∂L/∂b sums ∂L/∂y."""
        # `contiguous` would leave any stride on an axis of length 1, and an odd one is slow.
        gradient = gradient.clone(memory_format=torch.contiguous_format)
        for index, (weight, bias) in reversed(list(enumerate(self._layers))):
            onednn.bmm(self._activations[index], gradient.mT, out=_gradient_of(weight))
            torch.sum(gradient, dim=2, out=_gradient_of(bias).squeeze(1))
            if index:
                gradient = self._back_through(index, gradient)

    def input_gradient(self, gradient: Tensor, inputs: slice) -> Tensor:
        """From ∂L/∂outputs, ∂L/∂x for those `inputs`. The parameters' gradients are left alone."""
        for index in range(len(self._layers) - 1, 0, -1):
            gradient = self._back_through(index, gradient)
        return torch.bmm(self._layers[0][0][:, inputs], gradient)

    def _back_through(self, index: int, gradient: Tensor) -> Tensor:
        """W ∂L/∂y where x's ReLU was on. It overwrites x, which is no longer needed."""
        (weight, _), x = self._layers[index], self._activations[index]
        self._scratch.resize_(x.shape)
        if weight.shape[2] == 1:  # `bmm` is slow at that size.
            torch.mul(weight, gradient, out=self._scratch)
        else:
            onednn.bmm(weight, gradient, out=self._scratch)
        return _relu_backward(self._scratch, x, 0, grad_input=x)


def _gradient_of(parameter: Tensor) -> Tensor:
    if parameter.grad is None:
        parameter.grad = torch.empty_like(parameter)
    return parameter.grad

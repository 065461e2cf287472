"""Lightning Fabric and Accelerate behind one small interface.

Modules are placed but not wrapped. A wrapper intercepts `forward` alone, and Fabric's rounds every
input to bf16 and rejects `autograd.grad` on its outputs, which gradient alignment needs.
"""

import logging
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


class Backend(Protocol):
    def place(self, module: nn.Module) -> None: ...

    def prepare(self, optimizer: Optimizer) -> Optimizer: ...

    def autocast(self) -> AbstractContextManager[Any]: ...

    def backward(self, loss: Tensor, inputs: list[Tensor]) -> None: ...

    def average(self, values: Tensor) -> Tensor:
        """The mean over the processes."""


class FabricBackend:
    def __init__(self, device: torch.device, precision: str, processes: int) -> None:
        from lightning.fabric import Fabric
        from lightning.fabric.plugins.environments import LightningEnvironment

        for announcer in ("lightning.fabric", "lightning.pytorch"):
            logging.getLogger(announcer).setLevel(logging.WARNING)
        self._fabric = Fabric(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" and processes == 1 else processes,
            strategy="ddp" if processes > 1 else "auto",
            plugins=LightningEnvironment(),  # Within a Slurm job, it would pick up Slurm's ranks.
            precision="bf16-mixed" if precision == "bf16" else "32-true",
        )
        if processes > 1:
            self._fabric.launch()  # They are already running, and this joins them.

    def place(self, module: nn.Module) -> None:
        self._fabric.to_device(module)

    def prepare(self, optimizer: Optimizer) -> Optimizer:
        prepared: Any = self._fabric.setup_optimizers(optimizer)
        return prepared

    def autocast(self) -> AbstractContextManager[Any]:
        return self._fabric.autocast()

    def backward(self, loss: Tensor, inputs: list[Tensor]) -> None:
        self._fabric.backward(loss, inputs=inputs)

    def average(self, values: Tensor) -> Tensor:
        mean: Any = self._fabric.all_reduce(values, reduce_op="mean")
        return mean


class AccelerateBackend:
    def __init__(self, device: torch.device, precision: str, processes: int) -> None:
        from accelerate import Accelerator
        from accelerate.state import AcceleratorState

        # Accelerate keeps one configuration per process, and has no public way to change it.
        AcceleratorState._reset_state(reset_partial_state=True)
        self._accelerator = Accelerator(
            cpu=device.type == "cpu", mixed_precision="bf16" if precision == "bf16" else "no"
        )

    def place(self, module: nn.Module) -> None:
        module.to(self._accelerator.device)

    def prepare(self, optimizer: Optimizer) -> Optimizer:
        return self._accelerator.prepare_optimizer(optimizer)

    def autocast(self) -> AbstractContextManager[Any]:
        return self._accelerator.autocast()

    def backward(self, loss: Tensor, inputs: list[Tensor]) -> None:
        self._accelerator.backward(loss, inputs=inputs)

    def average(self, values: Tensor) -> Tensor:
        return self._accelerator.reduce(values, "mean")


BACKENDS: dict[str, type[FabricBackend | AccelerateBackend]] = {
    "fabric": FabricBackend,
    "accelerate": AccelerateBackend,
}
LIBRARIES = {"fabric": "lightning.fabric", "accelerate": "accelerate"}

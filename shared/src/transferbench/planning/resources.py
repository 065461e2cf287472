"""What the machine that will run a request has to offer."""

import math
from dataclasses import dataclass

from transferbench.errors import UsageError
from transferbench.planning.request import Request
from transferbench.training.hardware import resolve_device, resolve_precision
from transferbench.training.memory import device_bytes

_GB = 2**30


@dataclass(frozen=True)
class Resources:
    """`memory_bytes` is that of one device, which the jobs on it share."""

    device: str
    fastest_precision: str
    memory_bytes: float

    @classmethod
    def of(cls, request: Request) -> "Resources":
        stated = request.memory_gb and request.memory_gb * _GB
        if request.launcher == "slurm":  # This machine says nothing about the cluster's nodes.
            if request.slurm_gpus:
                return cls("cuda:0", "fp32", stated or math.inf)
            return cls("cpu", "fp32", stated or request.slurm_memory_gb * _GB)
        device = resolve_device(request.device)
        memory = stated or device_bytes(str(device))
        return cls(str(device), resolve_precision("auto", device), memory)

    def check_fits(self, method: str, needed_bytes: int) -> None:
        if needed_bytes > self.memory_bytes:
            raise UsageError(
                f"one seed of {method} may need {needed_bytes / _GB:,.1f} GB of "
                f"memory, and there are {self.memory_bytes / _GB:,.1f}. Make its networks or its "
                "batch smaller, or overrule this estimate with --set memory_gb=N."
            )

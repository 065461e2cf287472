"""How much memory a device has, and how much a network will take, before anything is allocated."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import nn

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def device_bytes(device: str) -> int:
    """A container sees its host's memory, but may have a lower limit."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_properties(device).total_memory
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(_CONTAINER_LIMIT.read_text()))
    return total


def parameter_bytes(build: Callable[[], nn.Module]) -> int:
    """The size of the weights that `build` would make. Its tensors get shapes but no storage."""
    try:
        with torch.device("meta"):
            return sum(parameter.nbytes for parameter in build().parameters())
    except Exception:
        # A plug-in's network may read its weights while it is built, which needs real ones. It
        # goes unmeasured, and any true fault in it is reported by the run that it fails.
        return 0

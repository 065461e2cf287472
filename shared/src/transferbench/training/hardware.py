"""Which devices and cores this machine has, and what they are fast at."""

import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import torch

from transferbench.errors import UsageError, unknown

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

physics_cores = ContextVar("physics_cores", default=1)
"""How many cores a simulator that is created now may step its copies on."""


@contextmanager
def physics_on(cores: int) -> Iterator[None]:
    token = physics_cores.set(cores)
    try:
        yield
    finally:
        physics_cores.reset(token)


def core_count() -> int:
    """The cores that this process may use. A container sees its host's, but may have a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1


def resolve_device(name: str) -> torch.device:
    """The device called `name`, which must be present. `auto` is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:0", "mps"])
    device = torch.device(name)
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
    if str(device) not in present:
        raise UsageError(f"device {name!r} is not there. This machine has: {', '.join(present)}.")
    return device


def resolve_precision(name: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware multiplies it natively: emulation is far slower."""
    if name in ("fp32", "bf16"):
        return name
    if name != "auto":
        raise unknown("precision", name, ["auto", "fp32", "bf16"])
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return "bf16" if native else "fp32"


def describe(device: torch.device) -> str:
    """The processor's name, for provenance and reports."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    cores = "1 core" if core_count() == 1 else f"{core_count()} cores"
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {cores}"

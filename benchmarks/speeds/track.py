"""How long the `control` track takes on two cores, for the slowest of its methods on PPO."""

import subprocess
import sys
import tempfile
import time

import torch

from speeds.timing import verdict

_SLOWEST = "varibad"  # By the core-seconds on the published leaderboard.


def benchmark(device: torch.device, seconds: float) -> bool:
    arguments = f"run --track control --methods {_SLOWEST} --workers 2 --device {device}"
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        command = [sys.executable, "-m", "transferbench", *arguments.split(), "--out", out]
        subprocess.run(command, check=True)
        minutes = (time.perf_counter() - started) / 60
    return verdict(f"Minutes for {_SLOWEST} on the control track", minutes, high=10)

"""How long the `control` track takes on two cores, for the slowest of its methods on PPO."""

import tempfile

import torch

from speeds.timing import command_minutes, verdict

_SLOWEST = "varibad"  # By the core-seconds on the published leaderboard.


def benchmark(device: torch.device, seconds: float) -> bool:
    arguments = f"run --track control --methods {_SLOWEST} --workers 2 --device {device}"
    with tempfile.TemporaryDirectory() as out:
        minutes = command_minutes(arguments, out)
    return verdict(f"Minutes for {_SLOWEST} on the control track", minutes, high=10)

"""What `ppo-adapter` reaches at the `standard` preset, and how long the whole command takes."""

import tempfile

import torch

from speeds.timing import command_minutes, verdict
from transferbench import read_results


def final_aer(experiment: str, flags: str, split: str, device: torch.device) -> tuple[float, float]:
    """The mean over seeds, and the command's minutes. It fails if any seed does."""
    arguments = (
        f"run --suite rl --experiment {experiment} --preset standard --methods ppo-adapter "
        f"--device {device} {flags}"
    )
    with tempfile.TemporaryDirectory() as out:
        minutes = command_minutes(arguments, out)
        rows = read_results(out)
    rows = rows[(rows.metric == "aer") & (rows.split == split)]
    return float(rows[rows.step == rows.step.max()].value.mean()), minutes


def benchmark(device: torch.device, seconds: float) -> bool:
    flags = "--seeds 16 --workers 2 --set distractors=100"
    cartpole, minutes = final_aer("cartpole-distractors", flags, "all", device)
    ant, _ = final_aer("ant", "--seeds 2", "source", device)
    met = [
        verdict("CartPole with 100 distractors, aer", cartpole, low=440),
        verdict("Minutes for its 16 seeds on two cores", minutes, high=3),
        verdict("Ant, aer on the training densities", ant, low=4000),
    ]
    return all(met)

"""The four sizes that every `rl` experiment comes in."""

from typing import Any

from transferbench import Preset
from transferbench.registry import PresetName

STEPS_PER_UPDATE = 4

_SMOKE = {
    "width_scale": 1 / 16,
    "batch_size": 16,
    "envs": STEPS_PER_UPDATE,
    "warmup_steps": 32,
    "round_steps": 4,
    "horizon": 10,
    "test_episodes": 1,
}
# Narrow networks and high rates, for every method alike. docs/rl.md says how they were chosen.
_QUICK = {
    "width_scale": 1 / 4,
    "batch_size": 64,
    "envs": STEPS_PER_UPDATE,
    "warmup_steps": 4000,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "temperature_lr": 3e-3,
    "polyak": 0.02,
}
_STANDARD = {"width_scale": 1 / 4, "batch_size": 128, "envs": STEPS_PER_UPDATE}


def presets(
    task: str, paper_steps: int, paper_interval: int = 100_000, quick_methods: tuple[str, ...] = ()
) -> dict[PresetName, Preset]:
    """`paper_interval` is the number of steps between the paper's evaluations."""
    quick: dict[str, Any] = {**_QUICK, "gamma": 0.8} if task == "ode" else _QUICK
    standard_steps = min(paper_steps, 200_000 if task == "ode" else 100_000)
    return {
        "smoke": Preset(steps=64, seeds=1, evaluations=1, settings=_SMOKE),
        "quick": Preset(
            steps=48_000, seeds=3, evaluations=6, methods=quick_methods, settings=quick
        ),
        "standard": Preset(steps=standard_steps, seeds=5, evaluations=10, settings=_STANDARD),
        "paper": Preset(
            steps=paper_steps,
            seeds=16,
            evaluations=paper_steps // paper_interval,
            settings={"sampling": "uniform"},
        ),
    }

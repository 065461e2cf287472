"""The four sizes that every `rl` experiment comes in."""

from typing import Any

from transferbench import Preset
from transferbench.registry import PresetName

_STEPS_PER_UPDATE = 4


def _for_ppo(**settings: Any) -> dict[str, Any]:
    """The same settings for each method that trains with PPO, and for no other."""
    methods = ("ppo-unaware", "ppo-concat", "ppo-cgate", "ppo-adapter")
    return {f"{method}.{key}": value for method in methods for key, value in settings.items()}


_SMOKE = {
    "width_scale": 1 / 16,
    "batch_size": 16,
    "envs": _STEPS_PER_UPDATE,
    "warmup_steps": 32,
    "round_steps": 4,
    "horizon": 10,
    "test_episodes": 1,
    "dynamics_steps": 128,
    "dynamics_updates": 4,
    "fit_steps": 1,
    **_for_ppo(lanes=8, rollout_steps=4, batch_contexts=4),
}
# Narrow networks and high rates, for every method alike. docs/rl.md says how they were chosen.
_QUICK = {
    "width_scale": 1 / 4,
    "batch_size": 64,
    "envs": _STEPS_PER_UPDATE,
    "warmup_steps": 4000,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "temperature_lr": 3e-3,
    "polyak": 0.02,
}
_STANDARD_STEPS = {"ode": 200_000, "ant": 400_000}
# A step costs PPO far less than it costs SAC, so PPO is given more of them.
_STANDARD_PPO_SCHEDULES = {
    # One evaluation on the 301 lengths takes more steps than the whole training.
    "cartpole": _for_ppo(steps=600_000, evaluations=3),
    "ant": _for_ppo(steps=2_000_000, evaluations=4),
}
_PPO_SETTINGS = {
    "cartpole": _for_ppo(epochs=3, gamma=0.995, initial_log_std=0.0),
    # The ant's first 27 entries are its pose and velocity, and the other 84 are contact forces.
    "ant": _for_ppo(
        width_scale=0.5, lr=1e-3, gamma=0.98, gae_lambda=0.9, initial_log_std=-1.2, state_inputs=27
    ),
}
# One evaluation on the paper's 200 densities would cost more physics than the whole training.
_FEW_DENSITIES = {"test_axes": ((0.5, 5, 20, 35, 55, 75, 100),), "test_episodes": 3}

GUEST_SETTINGS: dict[PresetName, dict[str, Any]] = {
    "smoke": _SMOKE,
    "quick": _QUICK,
    "standard": {"envs": _STEPS_PER_UPDATE},
    "paper": {"sampling": "uniform"},
}
"""What this suite's methods start from in the experiments of another."""


def presets(
    task: str, paper_steps: int, paper_interval: int, quick_methods: tuple[str, ...]
) -> dict[PresetName, Preset]:
    """`paper_interval` is the number of steps between the paper's evaluations."""
    frugal: dict[str, Any] = _FEW_DENSITIES if task == "ant" else {}
    ppo = _PPO_SETTINGS.get(task, {})
    # The ODE can be solved in a step or two, so a short horizon loses little.
    quick = {**_QUICK, **frugal, **ppo, **({"gamma": 0.8} if task == "ode" else {})}
    ppo_schedule = _STANDARD_PPO_SCHEDULES.get(task, _for_ppo(steps=400_000))
    standard = {"envs": _STEPS_PER_UPDATE, **frugal, **ppo, **ppo_schedule}
    return {
        "smoke": Preset(steps=64, seeds=1, evaluations=1, settings={**_SMOKE, **frugal}),
        "quick": Preset(
            steps=72_000, seeds=3, evaluations=6, methods=quick_methods, settings=quick
        ),
        "standard": Preset(
            steps=_STANDARD_STEPS.get(task, 100_000), seeds=5, evaluations=10, settings=standard
        ),
        "paper": Preset(
            steps=paper_steps,
            seeds=16,
            evaluations=paper_steps // paper_interval,
            settings={"sampling": "uniform", **ppo},
        ),
    }

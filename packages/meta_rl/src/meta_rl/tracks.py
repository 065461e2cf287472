"""The two control tracks. They name experiments of the `rl` suite too, and import nothing of it."""

from typing import Any

from transferbench import Stage, Track

_PPO = ("ppo", "ppo-concat", "ppo-adapter", "rl2", "rl2-stacked", "varibad")
_SAC = ("unaware", "concat", "adapter", "dma-sh", "pearl")
# A step costs SAC about a hundred times what it costs PPO, so it gets the `quick` preset's size.
_NARROW_SAC = {
    "steps": 72_000,
    "width_scale": 1 / 4,
    "batch_size": 64,
    "warmup_steps": 4000,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "temperature_lr": 3e-3,
    "polyak": 0.02,
}


def _small(suite: str, experiment: str, **settings: Any) -> Stage:
    sac = {f"{method}.{key}": value for method in _SAC for key, value in _NARROW_SAC.items()}
    return Stage(suite=suite, experiment=experiment, steps=400_000, settings=sac | settings)


TRACKS = (
    Track(
        name="control",
        version=1,
        summary="four small tasks, on which a hidden context changes the dynamics or the goal",
        seeds=10,
        stages=(
            _small("rl", "ode-1d"),
            _small("rl", "cartpole-distractors", distractors=100),
            _small("rl", "pendulum"),
            _small("metarl", "point-goal"),
        ),
        methods=(*_PPO, "ppo-cgate", "rl2-adapter", "rma", "maml", *_SAC),
    ),
    Track(
        name="robots",
        version=1,
        summary="three MuJoCo robots, with a hidden goal velocity or a hidden body",
        seeds=5,
        stages=(
            Stage(suite="metarl", experiment="cheetah-velocity", steps=2_000_000),
            Stage(suite="rl", experiment="ant", steps=2_000_000),
            Stage(suite="metarl", experiment="walker-params", steps=3_000_000),
        ),
        methods=_PPO,
    ),
)

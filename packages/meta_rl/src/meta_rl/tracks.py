"""The two control tracks. They name experiments of the `rl` suite too, and import nothing of it.

A stage's settings are where tuning starts. What `tune --track NAME` found from there is in
`tuned/NAME.yaml`.
"""

from pathlib import Path
from typing import Any

from transferbench import Headroom, Stage, Track
from transferbench.configs import read_config

_PPO = ("ppo", "ppo-concat", "ppo-adapter", "rl2", "rl2-stacked", "varibad")
_SAC = ("unaware", "concat", "adapter", "dma-sh", "pearl")

_SMALL_PPO = {
    "hidden_size": 32,
    "epochs": 4,
    "minibatches": 4,
    "lr": 5e-3,
    "anneal_lr": True,
    "initial_log_std": -0.5,
}
_SHORT_ROLLOUTS = {
    "trials": 64,
    "rollout_steps": 32,
    # It differentiates through whole trials, and with 64 of them it would make too few updates.
    "maml.rollout_steps": None,
    "maml.trials": 16,
}
# An update costs SAC more than a hundred steps cost PPO, so it gets fewer of both.
_NARROW_SAC = {
    **{f"{method}.steps": 48_000 for method in _SAC},
    "width_scale": 1 / 4,
    "envs": 16,
    "batch_size": 128,
    "warmup_steps": 4000,
    "actor_lr": 3e-3,
    "critic_lr": 3e-3,
    "temperature_lr": 3e-3,
    "polyak": 0.05,
}
_SEARCHING = {
    "trials": 40,  # Whole ones, since a goal is found in one episode and used in the next.
    "gae_lambda": 0.9,
}
# For a hidden goal. The states say nothing of it, so a trial that decoded only them would be
# wasted. At its defaults, the VAE learns too little from the rewards to beat having no memory.
_REWARD_VAE = {
    "varibad.decodes": "reward",
    "varibad.vae_lr": 5e-3,
    "varibad.vae_updates": 8,
    "varibad.vae_trials": 16,
    "varibad.elbo_terms": 12,
    "varibad.decoded_steps": 16,
}
# The robots' experiments give the two PPO learners unlike settings. Here they start alike, so
# that the headroom measures what a method is told, and not how it trains. Only on the cheetah does
# the recurrent learner keep whole trials, with which memory is known to find the goal.
_ROBOT_PPO = {"hidden_size": 64, "width_scale": 1 / 4, "epochs": 4, "anneal_lr": True}
_BALANCING = _ROBOT_PPO | _SHORT_ROLLOUTS | {"lr": 1e-3, "gae_lambda": 0.9}
_CRAWLING = {
    "gamma": 0.98,
    "initial_log_std": -1.2,  # With more noise, acting costs more than staying upright pays.
    "observe_forces": False,  # The ant's presets hide them from the told PPO methods alone.
}
# A third of the experiment's lengths, since a test on them all would take longer than training.
_POLES = ((9.8,), (1.0,), (0.1,), tuple(tenths / 10 for tenths in range(1, 101)), (10.0,))


def _small(experiment: str, **settings: Any) -> Stage:
    shared = _SMALL_PPO | _SHORT_ROLLOUTS | _NARROW_SAC
    return Stage(suite="rl", experiment=experiment, steps=200_000, settings=shared | settings)


def _tuned(name: str) -> dict[str, Any]:
    return read_config(Path(__file__).parent / "tuned" / f"{name}.yaml")


TRACKS = (
    Track(
        name="control",
        version=1,
        summary="four small tasks, on which a hidden context changes the dynamics or the goal",
        seeds=10,
        stages=(
            _small("ode-1d", gamma=0.8, gae_lambda=0.8, initial_log_std=-1.5),
            _small(
                "cartpole-distractors",
                distractors=100,
                test_axes=_POLES,
                gamma=0.99,
                gae_lambda=0.95,
                initial_log_std=0.0,
            ),
            _small("pendulum", gamma=0.97, gae_lambda=0.9),
            Stage(
                suite="metarl",
                experiment="point-goal",
                steps=400_000,
                settings=_SMALL_PPO | _NARROW_SAC | _SEARCHING | _REWARD_VAE,
                unsearched=("varibad.decodes",),
            ),
        ),
        methods=(
            *_PPO,
            "ppo-unaware",
            "ppo-cgate",
            "rl2-adapter",
            "rma",
            "maml",
            "self-tuning",
            *_SAC,
        ),
        headroom=(
            Headroom(told="ppo-concat", unaware="ppo-unaware"),
            Headroom(told="concat", unaware="unaware"),
        ),
        trials=6,
        tuned=_tuned("control"),
    ),
    Track(
        name="robots",
        version=1,
        summary="three MuJoCo robots, with a hidden goal velocity or a hidden body",
        seeds=5,
        stages=(
            Stage(
                suite="metarl",
                experiment="cheetah-velocity",
                steps=2_000_000,
                settings=_ROBOT_PPO | _REWARD_VAE,
                # With the VAE left as it is, VariBAD's three trials are those of the other methods.
                unsearched=(*_REWARD_VAE, "varibad.kl_weight"),
            ),
            Stage(suite="rl", experiment="ant", steps=2_000_000, settings=_BALANCING | _CRAWLING),
            Stage(
                suite="metarl",
                experiment="walker-params",
                steps=3_000_000,
                settings=_BALANCING | {"gamma": 0.99, "initial_log_std": -0.7},
            ),
        ),
        methods=_PPO,
        headroom=(Headroom(told="ppo-concat", unaware="ppo"),),
        trials=3,
        tuned=_tuned("robots"),
    ),
)

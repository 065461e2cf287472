"""The plugin that registers the `metarl` suite. It imports neither torch nor MuJoCo."""

from transferbench import Experiment, Preset, Registry, Suite

_METHODS = {
    "ppo": ("ppo:PPO", "no memory: domain randomisation"),
    "rl2": ("rl2:RL2", "a recurrent policy that reads state, action, reward and done"),
    "rl2-stacked": ("rl2:StackedRL2", "the same, with a block of units for each of the four"),
}

# Small batches and a short credit horizon, shared by all methods. The defaults are the paper's.
_FRUGAL = {
    "trials": 40,
    "minibatches": 4,
    "lr": 2e-3,
    "gamma": 0.97,
    "gae_lambda": 0.9,
    "initial_log_std": -0.5,
}

CHEETAH_DIRECTION = Experiment(
    name="cheetah-direction",
    summary="HalfCheetah must find out which way to run; shifted changes power, mass and friction.",
    task="cheetah-direction",
    methods=tuple(_METHODS),
    presets={
        "smoke": Preset(
            steps=320,
            seeds=1,
            evaluations=1,
            settings={"trials": 4, "horizon": 20, "test_trials": 2},
        ),
        "quick": Preset(
            steps=480_000,
            seeds=3,
            evaluations=6,
            settings={**_FRUGAL, "trials": 20, "lr": 3e-3, "test_trials": 10},
        ),
        "standard": Preset(steps=5_000_000, seeds=5, evaluations=10, settings=_FRUGAL),
        "paper": Preset(steps=20_000_000, seeds=5, evaluations=20),
    },
)


def register(registry: Registry) -> None:
    registry.add_suite(
        Suite(
            name="metarl",
            summary="RL², which infers the task from memory",
            step_unit="environment steps",
            metrics=("return", "return_episode_1"),
            default_experiment=CHEETAH_DIRECTION.name,
        )
    )
    registry.add_task("metarl", "cheetah-direction", "meta_rl.envs.cheetah:CheetahDirection")
    for name, (target, summary) in _METHODS.items():
        registry.add_method("metarl", name, f"meta_rl.{target}", summary)
    registry.add_experiment("metarl", CHEETAH_DIRECTION)

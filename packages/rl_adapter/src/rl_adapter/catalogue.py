"""The plugin that registers the `rl` suite. It imports no torch."""

from rl_adapter import gymnasium_experiments
from rl_adapter.experiments import EXPERIMENTS
from rl_adapter.presets import GUEST_SETTINGS
from transferbench import Registry, Scale, Suite
from transferbench.registry import Mechanism, Sight

# A margin is a twentieth of the scale, as Gymnasium counts 475 of CartPole's 500 steps as solved.
_TASKS: dict[str, tuple[str, *tuple[Scale, ...]]] = {
    "ode": (
        "ode:ODE",
        Scale("aer", 0, 200, "never near zero, and at zero for all 200 steps", margin=10),
    ),
    "cartpole": (
        "cartpole:CartPole",
        Scale("aer", 0, 500, "no steps, and all 500 of them", margin=25),
    ),
    "ant": (
        "ant:Ant",
        Scale("aer", 1000, 6000, "standing still, and a steady 5 m/s at no cost", margin=250),
    ),
    "goal-world": (
        "goal:GoalWorld",
        Scale("aer", 0, 1, "reaching no goal, and every goal", margin=0.05),
    ),
    "pendulum": (
        "pendulum:Pendulum",
        Scale("aer", -1974, 0, "hanging still, and upright for all 200 steps", margin=100),
    ),
    "gymnasium": ("configured:ConfiguredEnv",),
}
_TOLD: tuple[Mechanism, str] = ("conditioning", "the true context")
# Each method's class, how it adapts, what it needs at test time, and what it is.
_METHODS: dict[str, tuple[str, Mechanism, str, str]] = {
    "unaware": ("plain:Unaware", "none", "nothing", "SAC that ignores the context"),
    "concat": ("plain:Concat", *_TOLD, "the context is appended to the state"),
    "cgate": ("cgate:CGate", *_TOLD, "the context scales the state's features"),
    "flap": ("flap:FLAP", *_TOLD, "a head for each training context, and a predictor of new heads"),
    "adapter": ("adapter:Adapter", *_TOLD, "a hypernetwork turns the context into weights"),
    "cgate-every-layer": ("cgate:CGateEveryLayer", *_TOLD, "cgate, gating both hidden layers"),
    "adapter-no-hnet": ("adapter:AdapterNoHnet", *_TOLD, "ordinary layers in the adapter's place"),
    "adapter-no-hnet-skip": ("adapter:AdapterNoHnetSkip", *_TOLD, "the same, with the skip"),
    "adapter-memory": (
        "inferred:MemoryAdapter",
        "memory",
        "past transitions",
        "adapter, with a context that is inferred from the episode so far",
    ),
    "adapter-gradient": (
        "inferred:GradientAdapter",
        "gradients",
        "past transitions, gradients",
        "adapter, with a context that is fitted by steps on a dynamics loss",
    ),
    "ppo-unaware": ("plain:PPOUnaware", "none", "nothing", "unaware, trained by PPO"),
    "ppo-concat": ("plain:PPOConcat", *_TOLD, "concat, trained by PPO"),
    "ppo-cgate": ("cgate:PPOCGate", *_TOLD, "cgate, trained by PPO"),
    "ppo-adapter": ("adapter:PPOAdapter", *_TOLD, "adapter, trained by PPO"),
    "dma-sh": (
        "dma_sh:DMASH",
        "memory",
        "past transitions",
        "a dynamics model infers the context, and shares the weights that it generates",
    ),
    "pearl": ("pearl:PEARL", "memory", "rewards", "acts on draws from a posterior over tasks"),
}
_SEES: dict[Mechanism, Sight] = {
    "none": "nothing",
    "conditioning": "the true context",
    "memory": "its history",
    "gradients": "its history",
}
# A plugin may take any other name, so this list never grows.
_RESERVED = {
    *("ode", "cartpole", "ant", "goal-world", "unaware", "concat", "cgate", "flap", "adapter"),
    *("cgate-every-layer", "adapter-no-hnet", "adapter-no-hnet-skip"),
    *("adapter-memory", "adapter-gradient"),
}


def register(registry: Registry) -> None:
    registry.shelf("rl").reserved |= _RESERVED
    registry.add_suite(
        Suite(
            name="rl",
            summary="SAC that is told the context",
            rescore="rl_adapter.rescoring:rescored",
            step_unit="environment steps",
            metrics=("aer", "distance", "success"),
            default_experiment="ode-1d",
            interface="control",
            guest_settings=GUEST_SETTINGS,
        )
    )
    for name, (target, *scales) in _TASKS.items():
        path = f"rl_adapter.envs.{target}"
        registry.add_task("rl", name, path, scales=scales, extra_tests=["extra_test_noise"])
    for name, (target, mechanism, needs, summary) in _METHODS.items():
        path = f"rl_adapter.methods.{target}"
        registry.add_method(
            "rl",
            name,
            path,
            summary,
            mechanism=mechanism,
            needs=needs,
            sees=_SEES[mechanism],
            learner="PPO" if name.startswith("ppo-") else "SAC",
        )
    for experiment in (*EXPERIMENTS, *gymnasium_experiments.EXPERIMENTS):
        registry.add_experiment("rl", experiment)

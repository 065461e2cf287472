"""The plugin that registers the `rl` suite. It imports no torch."""

from rl_adapter.experiments import EXPERIMENTS
from transferbench import Registry, Suite

_TASKS = {
    "ode": "ode:ODE",
    "cartpole": "cartpole:CartPole",
    "ant": "ant:Ant",
    "goal-world": "goal:GoalWorld",
}
_METHODS = {
    "unaware": ("plain:Unaware", "SAC that ignores the context"),
    "concat": ("plain:Concat", "the context is appended to the state"),
    "cgate": ("cgate:CGate", "the context scales the state's features"),
    "flap": ("flap:FLAP", "a head for each training context, and a predictor of new heads"),
    "adapter": ("adapter:Adapter", "a hypernetwork turns the context into a block's weights"),
    "cgate-every-layer": ("cgate:CGateEveryLayer", "cgate, with the gate on both hidden layers"),
    "adapter-no-hnet": ("adapter:AdapterNoHnet", "ordinary layers in the adapter's place"),
    "adapter-no-hnet-skip": ("adapter:AdapterNoHnetSkip", "the same, with the skip connection"),
}


def register(registry: Registry) -> None:
    registry.add_suite(
        Suite(
            name="rl",
            summary="SAC that is told the context",
            step_unit="environment steps",
            metrics=("aer", "distance"),
            default_experiment="ode-1d",
        )
    )
    for name, target in _TASKS.items():
        registry.add_task("rl", name, f"rl_adapter.envs.{target}")
    for name, (target, summary) in _METHODS.items():
        registry.add_method("rl", name, f"rl_adapter.methods.{target}", summary)
    for experiment in EXPERIMENTS:
        registry.add_experiment("rl", experiment)

"""Suite `rl`: context-aware SAC, with the Decision Adapter and its baselines.

Importing the package registers its Gymnasium environments. `DecisionAdapter` loads on first use,
so that the environments work without importing torch.
"""

from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from transferbench.nn import DecisionAdapter

__all__ = ["DecisionAdapter"]

for _name, _task in {
    "ODE-v0": "rl_adapter.envs.ode:ODE",
    "CartPole-v0": "rl_adapter.envs.cartpole:CartPole",
    "Ant-v0": "rl_adapter.envs.ant:Ant",
    "GoalWorld-v0": "rl_adapter.envs.goal:GoalWorld",
}.items():
    gymnasium.register(
        f"rl_adapter/{_name}", "rl_adapter.envs.single:ContextEnv", kwargs={"task": _task}
    )


def __getattr__(name: str) -> Any:
    if name == "DecisionAdapter":
        from transferbench.nn import DecisionAdapter

        return DecisionAdapter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

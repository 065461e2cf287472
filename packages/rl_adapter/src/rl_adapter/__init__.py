"""Suite `rl`: context-aware SAC and PPO, with the Decision Adapter and its baselines.

Importing the package registers its Gymnasium environments. The public names load on first use,
so that the environments work without importing torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from rl_adapter.envs.wrapped import GymTask
    from rl_adapter.networks import Conditioning, ContextNetwork
    from rl_adapter.ppo import ContextPPO
    from rl_adapter.sac import SAC
    from rl_adapter.task import ContextTask
    from transferbench.nn import DecisionAdapter

__all__ = [
    "SAC",
    "Conditioning",
    "ContextNetwork",
    "ContextPPO",
    "ContextTask",
    "DecisionAdapter",
    "GymTask",
]

_HOMES = {
    "SAC": "rl_adapter.sac",
    "Conditioning": "rl_adapter.networks",
    "ContextNetwork": "rl_adapter.networks",
    "ContextPPO": "rl_adapter.ppo",
    "ContextTask": "rl_adapter.task",
    "GymTask": "rl_adapter.envs.wrapped",
    "DecisionAdapter": "transferbench.nn",
}

for _name, _task in {
    "ODE-v0": "rl_adapter.envs.ode:ODE",
    "CartPole-v0": "rl_adapter.envs.cartpole:CartPole",
    "Ant-v0": "rl_adapter.envs.ant:Ant",
    "GoalWorld-v0": "rl_adapter.envs.goal:GoalWorld",
    "Pendulum-v0": "rl_adapter.envs.pendulum:Pendulum",
}.items():
    gymnasium.register(
        f"rl_adapter/{_name}",
        "transferbench.control:ControlEnv",
        kwargs={"task": _task, "told": True},
    )


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"{_HOMES[name]}:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

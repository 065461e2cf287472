"""Suite `metarl`: RL² with ordinary and stacked recurrent cells.

Importing the package registers its Gymnasium environments. The names below are its public Python
interface. They load on first use, so that the command line starts without torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from meta_rl.family import Simulator, TaskFamily
    from meta_rl.methods.rl2 import RL2
    from transferbench.control import Outcome

__all__ = ["RL2", "Outcome", "Simulator", "TaskFamily"]

_HOMES = {
    "RL2": "meta_rl.methods.rl2",
    "Outcome": "transferbench.control",
    "Simulator": "meta_rl.family",
    "TaskFamily": "meta_rl.family",
}
_ENVIRONMENTS = {
    "HalfCheetahRandDirec": "cheetah:CheetahDirection",
    "HalfCheetahRandVel": "cheetah:CheetahVelocity",
    "HalfCheetahRanges": "cheetah:CheetahRanges",
    "HopperRandParams": "walkers:HopperParams",
    "HopperRanges": "walkers:HopperRanges",
    "WalkerRandParams": "walkers:WalkerParams",
    "AntRandDirec": "ant:AntDirection",
    "AntRandGoal": "ant:AntGoal",
    "MetaWorldML1": "meta_world:ML1",
    "MetaWorldML10": "meta_world:ML10",
    "PointGoal": "point:PointGoal",
    "Maze": "maze:Maze",
}

for _name, _family in _ENVIRONMENTS.items():
    gymnasium.register(
        f"meta_rl/{_name}-v0",
        "transferbench.control:ControlEnv",
        kwargs={"task": f"meta_rl.envs.{_family}", "hold_context": True},
    )


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"{_HOMES[name]}:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

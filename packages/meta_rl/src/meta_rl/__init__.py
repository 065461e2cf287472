"""Suite `metarl`: RL² with ordinary and stacked recurrent cells.

Importing the package registers its Gymnasium environments. The names below are its public Python
interface. They load on first use, so that the command line starts without torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from meta_rl.family import Outcome, Simulator, TaskFamily
    from meta_rl.methods.rl2 import RL2

__all__ = ["RL2", "Outcome", "Simulator", "TaskFamily"]

_HOMES = {"RL2": "methods.rl2", "Outcome": "family", "Simulator": "family", "TaskFamily": "family"}
_ENVIRONMENTS = {
    "HalfCheetahRandDirec": "cheetah:CheetahDirection",
    "HalfCheetahRandVel": "cheetah:CheetahVelocity",
    "HalfCheetahRanges": "cheetah:CheetahRanges",
    "HopperRandParams": "walkers:HopperParams",
    "HopperRanges": "walkers:HopperRanges",
    "WalkerRandParams": "walkers:WalkerParams",
    "PointGoal": "point:PointGoal",
    "Maze": "maze:Maze",
}

for _name, _family in _ENVIRONMENTS.items():
    gymnasium.register(
        f"meta_rl/{_name}-v0",
        "meta_rl.envs.single:FamilyEnv",
        kwargs={"family": f"meta_rl.envs.{_family}"},
    )


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

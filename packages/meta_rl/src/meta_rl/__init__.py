"""Suite `metarl`: RL² with ordinary and stacked recurrent cells.

Importing the package registers its Gymnasium environments.
"""

import gymnasium

__all__: list[str] = []

gymnasium.register(
    "meta_rl/HalfCheetahRandDirec-v0",
    "meta_rl.envs.single:FamilyEnv",
    kwargs={"family": "meta_rl.envs.cheetah:CheetahDirection"},
)

"""The plugin that registers the `metarl` suite. It imports neither torch nor MuJoCo."""

from meta_rl.experiments import EXPERIMENTS
from transferbench import Registry, Suite

_TASKS = {
    "cheetah-direction": "cheetah:CheetahDirection",
    "cheetah-velocity": "cheetah:CheetahVelocity",
    "cheetah-ranges": "cheetah:CheetahRanges",
    "hopper-params": "walkers:HopperParams",
    "hopper-ranges": "walkers:HopperRanges",
    "walker-params": "walkers:WalkerParams",
    "point-goal": "point:PointGoal",
    "maze": "maze:Maze",
}
_METHODS = {
    "ppo": ("memoryless:PPO", "no memory: domain randomisation"),
    "rl2": ("rl2:RL2", "a recurrent policy that reads state, action, reward and done"),
    "rl2-stacked": ("rl2:StackedRL2", "the same, with a block of units for each of the four"),
    "rl2-matched": ("rl2:MatchedRL2", "rl2 with as few parameters as rl2-stacked"),
    "rl2-embedding": ("embedding:EmbeddingRL2", "acts on the state and a recurrent embedding"),
    "rl2-sysid": ("embedding:SystemIdentification", "that embedding also predicts the task"),
    "oracle": ("memoryless:Oracle", "no memory, but told the task"),
}
_METRICS = (
    *("return", "return_episode_1", "distance", "falls", "r2", "tracking_error"),
    *("settling_steps", "return_memory_reset", "unstable_episodes"),
)


def register(registry: Registry) -> None:
    registry.add_suite(
        Suite(
            name="metarl",
            summary="RL², which infers the task from memory",
            step_unit="environment steps",
            metrics=_METRICS,
            default_experiment=EXPERIMENTS[0].name,
        )
    )
    for name, target in _TASKS.items():
        registry.add_task("metarl", name, f"meta_rl.envs.{target}")
    for name, (target, summary) in _METHODS.items():
        registry.add_method("metarl", name, f"meta_rl.methods.{target}", summary)
    for experiment in EXPERIMENTS:
        registry.add_experiment("metarl", experiment)

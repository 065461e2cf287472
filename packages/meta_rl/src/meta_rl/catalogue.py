"""The plugin that registers the `metarl` suite. It imports neither torch nor MuJoCo."""

from meta_rl import meta_world_experiments
from meta_rl.experiments import EXPERIMENTS, GUEST_SETTINGS
from meta_rl.tracks import TRACKS
from transferbench import Registry, Scale, Suite
from transferbench.registry import Mechanism, Sight

# A margin is about a twentieth of the scale, as on every control task.
_RUNNING = Scale("return", 0, 2000, "standing still, and a steady 10 m/s at no cost", margin=100)
_UPRIGHT = Scale("return", 0, 800, "falling at once, and 200 upright steps at 3 m/s", margin=40)
_SUCCEEDING = Scale("success", 0, 1, "succeeding in no trial, and in all", margin=0.05)
_TASKS: dict[str, tuple[str, *tuple[Scale, ...]]] = {
    "cheetah-direction": ("cheetah:CheetahDirection", _RUNNING),
    "cheetah-velocity": (
        "cheetah:CheetahVelocity",
        Scale(
            "return",
            -700,
            0,
            "standing still under the shifted goals, and exact tracking",
            margin=35,
        ),
    ),
    "cheetah-ranges": ("cheetah:CheetahRanges", _RUNNING),
    "hopper-params": ("walkers:HopperParams", _UPRIGHT),
    "hopper-ranges": ("walkers:HopperRanges", _UPRIGHT),
    "walker-params": ("walkers:WalkerParams", _UPRIGHT),
    "point-goal": (
        "point:PointGoal",
        Scale("return", 0, 50, "never at the goal, and always", margin=2.5),
    ),
    "maze": ("maze:Maze", Scale("return", -1.5, 15, "never at the goal, and always", margin=0.8)),
    "ant-direction": (
        "ant:AntDirection",
        Scale("return", 200, 1200, "standing still, and a steady 5 m/s at no cost", margin=50),
    ),
    "ant-goal": (
        "ant:AntGoal",
        Scale(
            "return", -900, 0, "standing still under the shifted goals, and being there", margin=45
        ),
    ),
    "metaworld-ml1": ("meta_world:ML1", _SUCCEEDING),
    "metaworld-ml10": ("meta_world:ML10", _SUCCEEDING),
}
_REMEMBERS: tuple[Mechanism, str] = ("memory", "rewards")
# Each method's class, how it adapts, what it needs at test time, and what it is.
_METHODS: dict[str, tuple[str, Mechanism, str, str]] = {
    "ppo": ("memoryless:PPO", "none", "nothing", "no memory: domain randomisation"),
    "rl2": ("rl2:RL2", *_REMEMBERS, "a recurrent policy on state, action, reward and done"),
    "rl2-stacked": ("rl2:StackedRL2", *_REMEMBERS, "the same, with a block of units for each"),
    "rl2-matched": ("rl2:MatchedRL2", *_REMEMBERS, "rl2 with as few parameters as rl2-stacked"),
    "rl2-embedding": ("embedding:EmbeddingRL2", *_REMEMBERS, "acts on state and task embedding"),
    "rl2-sysid": ("embedding:SystemIdentification", *_REMEMBERS, "which also predicts the task"),
    "oracle": ("memoryless:Oracle", "reference", "the true task", "no memory, but told the task"),
    "rl2-adapter": (
        "adapter:AdapterRL2",
        "conditioning",
        "rewards",
        "the task embedding generates a Decision Adapter's weights",
    ),
    "rma": ("rma:RMA", *_REMEMBERS, "a told policy, whose input is then regressed from history"),
    "varibad": ("varibad:VariBAD", *_REMEMBERS, "acts on a belief that a VAE learns"),
    "self-tuning": (
        "self_tuning:SelfTuning",
        *_REMEMBERS,
        "acts through the inverse of a regression on the trial so far",
    ),
    "maml": (
        "maml:MAML",
        "gradients",
        "rewards, gradients",
        "policy-gradient steps from weights that are trained for them",
    ),
}
# Every other method adapts from its history.
_SEES: dict[str, Sight] = {"ppo": "nothing", "oracle": "the true context"}
# The first of these that a task reports leads its tables.
_METRICS = (
    *("success", "return", "return_episode_1", "distance", "goal_distance", "falls"),
    *("r2", "tracking_error"),
    *("settling_steps", "return_memory_reset", "unstable_episodes"),
)
# A plugin may take any other name, so this list never grows.
_RESERVED = {
    *("cheetah-direction", "cheetah-velocity", "cheetah-ranges", "hopper-params", "hopper-ranges"),
    *("walker-params", "point-goal", "maze", "ppo", "rl2", "rl2-stacked", "rl2-matched"),
    *("rl2-embedding", "rl2-sysid", "oracle", "rl2-adapter"),
}


def register(registry: Registry) -> None:
    registry.shelf("metarl").reserved |= _RESERVED
    registry.add_suite(
        Suite(
            name="metarl",
            summary="RL², which infers the task from memory",
            step_unit="environment steps",
            metrics=_METRICS,
            default_experiment=EXPERIMENTS[0].name,
            interface="control",
            guest_settings=GUEST_SETTINGS,
        )
    )
    for name, (target, *scales) in _TASKS.items():
        path = f"meta_rl.envs.{target}"
        registry.add_task("metarl", name, path, scales=scales, extra_tests=["schedules"])
    for name, (target, mechanism, needs, summary) in _METHODS.items():
        path = f"meta_rl.methods.{target}"
        registry.add_method(
            "metarl",
            name,
            path,
            summary,
            mechanism=mechanism,
            needs=needs,
            sees=_SEES.get(name, "its history"),
            learner="recurrent PPO",
        )
    for experiment in (*EXPERIMENTS, *meta_world_experiments.EXPERIMENTS):
        registry.add_experiment("metarl", experiment)
    for track in TRACKS:
        registry.add_track(track)

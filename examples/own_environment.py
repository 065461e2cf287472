"""Add a Gymnasium environment with a context to the `rl` suite: a pendulum of any length.

python examples/own_environment.py --preset smoke
"""

import sys
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

from rl_adapter import GymTask
from transferbench import Experiment, Preset, Registry, main


class LengthPendulum(PendulumEnv):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        (self.l,) = options["context"]
        return super().reset(seed=seed)


@dataclass(frozen=True, kw_only=True)
class Pendulum(GymTask):
    observation_size, action_size = 3, 1
    variables = ("length",)
    positive_contexts = True

    def make_env(self) -> gymnasium.Env:
        return LengthPendulum()


EXPERIMENT = Experiment(
    name="own-pendulum",
    summary="Swing up pendulums that are shorter and longer than those of training.",
    task="own-pendulum",
    methods=("unaware", "adapter"),
    settings={
        "train_contexts": [0.8, 1.2],
        "test_axes": [[0.4, 0.7, 1.0, 1.3, 1.6]],
        "divisor": [1.2],
        "width_scale": 0.25,
    },
    presets={
        "smoke": Preset(steps=40, seeds=1, settings={"horizon": 15, "warmup_steps": 20}),
        "quick": Preset(steps=15_000, seeds=3, settings={"warmup_steps": 1000}),
    },
)


def register(registry: Registry) -> None:
    registry.add_task("rl", "own-pendulum", Pendulum)
    registry.add_experiment("rl", EXPERIMENT)


if __name__ == "__main__":
    sys.exit(
        main(["run", "--suite", "rl", "--experiment", EXPERIMENT.name, *sys.argv[1:]], [register])
    )

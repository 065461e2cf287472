"""Add a task family to the `metarl` suite: hold still in a wind that cannot be seen.

python examples/own_family.py
"""

import sys
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from meta_rl import Outcome, Simulator, TaskFamily
from transferbench import Experiment, Preset, Registry, main


class WindSimulator(Simulator):
    """Many copies at once. Each call acts on the copies `ids`."""

    def __init__(self, count: int) -> None:
        self.places, self.winds = np.zeros((2, count, 1))

    def set_tasks(self, ids: np.ndarray, tasks: np.ndarray) -> None:
        self.winds[ids] = tasks

    def reset(self, ids: np.ndarray, rng: Generator) -> np.ndarray:
        self.places[ids] = rng.uniform(-1, 1, (len(ids), 1))
        return self.places[ids]

    def step(self, ids: np.ndarray, actions: np.ndarray) -> Outcome:
        self.places[ids] += actions.clip(-1, 1) + self.winds[ids]
        never = np.zeros(len(ids), bool)
        return Outcome(self.places[ids], -np.abs(self.places[ids, 0]), never, never, {})


@dataclass(frozen=True, kw_only=True)
class Wind(TaskFamily):
    observation_size = action_size = 1

    def simulator(self, count: int) -> Simulator:
        return WindSimulator(count)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> np.ndarray:
        low, high = (0, 0.5) if split == "source" else (0.5, 0.8)
        return rng.uniform(low, high, (count, 1)) * rng.choice([-1, 1], (count, 1))


EXPERIMENT = Experiment(
    name="wind",
    summary="Stay at zero in an unknown wind; shifted winds are stronger.",
    task="wind",
    methods=("ppo", "rl2", "oracle"),
    settings={"horizon": 10, "lr": 0.005, "hidden_size": 32},
    presets={"smoke": Preset(steps=1, seeds=1), "quick": Preset(steps=200_000, seeds=3)},
)


def register(registry: Registry) -> None:
    registry.add_task("metarl", "wind", Wind)
    registry.add_experiment("metarl", EXPERIMENT)


if __name__ == "__main__":
    sys.exit(main(["run", "--suite", "metarl", "--experiment", "wind", *sys.argv[1:]], [register]))

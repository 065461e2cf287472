"""The ranges of motor power, torso density and friction of Packer et al. (2018).

D is the default robot, R an inner interval, and E an outer interval with R taken out. Their
robots were Roboschool's, so here a value acts as a multiple of its default.
"""

from abc import ABC
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from meta_rl.family import TaskFamily
from transferbench import UsageError
from transferbench.control.physics import Robots
from transferbench.control.simulator import Array
from transferbench.control.task import finite_numbers

Triple = tuple[float, float, float]


class Ranges(NamedTuple):
    default: Triple
    inner: tuple[Triple, Triple]
    outer: tuple[Triple, Triple]

    def draw(self, count: int, name: str, rng: Generator) -> Array:
        """Multipliers `[count, 3]` from D, R or E."""
        if name == "D":
            return np.ones((count, 3))
        low, high = np.array(self.inner)
        if name == "R":
            return rng.uniform(low, high, (count, 3)) / self.default
        values = rng.uniform(self.outer[0], self.outer[1] - (high - low), (count, 3))
        return (values + (high - low) * (values > low)) / self.default


CHEETAH = Ranges(
    (0.9, 1000, 0.8), ((0.7, 750, 0.5), (1.1, 1250, 1.1)), ((0.5, 500, 0.2), (1.3, 1500, 1.4))
)
HOPPER = Ranges(
    (0.75, 1000, 0.8), ((0.6, 750, 0.5), (0.9, 1250, 1.1)), ((0.4, 500, 0.2), (1.1, 1500, 1.4))
)


def scale_robots(robots: Robots, ids: Array, multipliers: Array) -> None:
    power, density, friction = multipliers.T[:, :, None]
    is_torso = np.arange(robots.model.nbody) == robots.model.body("torso").id
    mass = np.where(is_torso, density, 1.0)
    fields = {
        "actuator_gear": power[:, :, None],
        "body_mass": mass,
        "body_inertia": mass[:, :, None],
        "geom_friction": np.where([True, False, False], friction, 1.0)[:, None],  # Sliding.
    }
    robots.scale(ids, fields)


@dataclass(frozen=True, kw_only=True)
class RangesFamily(TaskFamily, ABC):
    """Run forward. A task is three multipliers, from R in `moderate` and from E in `shifted`."""

    train_range: Literal["D", "R"] = "R"

    ranges: ClassVar[Ranges]
    splits = ("source", "moderate", "shifted")
    dial_name = "motor power"
    dial_values = (0.6, 0.8, 1.0, 1.2, 1.4)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        name = {"source": self.train_range, "moderate": "R", "shifted": "E"}[split]
        return self.ranges.draw(count, name, rng)

    def parse_task(self, value: Any) -> Array:
        task = finite_numbers(value, 3, "task")
        if (task <= 0).any():
            raise UsageError(f"task must hold positive multipliers, not {task.tolist()}.")
        return task

    def dial(self, value: float) -> Array:
        return self.parse_task([value, 1, 1])

    def labels(self, tasks: Array) -> Array:
        low, high = self.ranges.inner / np.array(self.ranges.default)
        return (tasks - 1) * np.sqrt(12) / (high - low)

"""What the MuJoCo families share."""

from abc import ABC

from meta_rl.family import Simulator
from transferbench.control.physics import Robots
from transferbench.control.simulator import Array


class RobotSimulator(Simulator, ABC):
    def __init__(self, robots: Robots) -> None:
        self.robots = robots
        self.steps_per_second = 1 / robots.control_seconds

    def picture(self) -> Array:
        return self.robots.picture(0)

    def motion(self, velocity: Array, fallen: Array, heading: Array | int = 1) -> dict[str, Array]:
        """A step's `info`. Distance counts in the direction of `heading`."""
        distance = heading * velocity * self.robots.control_seconds
        return {"x_velocity": velocity, "distance": distance, "fallen": fallen}

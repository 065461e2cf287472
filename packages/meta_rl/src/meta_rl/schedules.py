"""Continual adaptation: the task switches in mid-episode, and the policy is given no sign of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from transferbench import plots
from transferbench.control.scenarios import Outputs, Results, Scenario
from transferbench.control.simulator import Array
from transferbench.interfaces import Scores

if TYPE_CHECKING:
    from meta_rl.family import TaskFamily

SETTLING_WINDOW = 10  # Steps. A gait's velocity swings widely within a stride.
SETTLING_TOLERANCE = 0.3  # m/s


class Schedule(Scenario):
    """One episode in each test trial. `forgets` is the control, which clears memory at a switch."""

    task: TaskFamily
    traced = True

    def __init__(self, family: TaskFamily, name: str, forgets: bool) -> None:
        super().__init__(family)
        self.name, self.forgets, self.episodes = name, forgets, 1
        self.stream = f"evaluation of {name}"
        self.switches = family.switches(name, family.schedules[name], family.dial)

    def contexts(self, rng: Generator) -> Array:
        return np.tile(self.switches[0], (self.task.test_trials, 1))

    def scores(self, results: Results) -> Scores:
        suffix = "_memory_reset" if self.forgets else ""
        scores = results.means() | self._tracking(results)
        return {self.name: {metric + suffix: value for metric, value in scores.items()}}

    def outputs(self, results: Results) -> Outputs:
        if self.forgets:
            return {}
        family, heading, curves = self.task, f"Schedule: {self.name}", []
        steps = ("step", np.arange(family.horizon))
        if "x_velocity" in results.traces:
            velocity = ("m/s", results.traces["x_velocity"].mean(axis=0))
            dial = np.array([value for value, _ in family.schedules[self.name]])
            goal = (family.dial_name, dial[segments(family, self.name)])
            reference = goal if self._tracking(results) else None
            curves.append(plots.curve(heading, "velocity", steps, velocity, reference))
        rewards = results.traces["reward"].mean(axis=0)
        for title, values in (("reward", rewards), ("cumulative reward", rewards.cumsum())):
            curves.append(plots.curve(heading, title, steps, (title, values)))
        return {"plots": curves}

    def _tracking(self, results: Results) -> dict[str, float]:
        velocity = results.traces.get("x_velocity")
        return {} if velocity is None else tracking_scores(self.task, self.name, velocity)


def segments(family: TaskFamily, name: str) -> Array:
    """For each step of an episode, which part of the schedule it belongs to."""
    ends = np.cumsum([steps for _, steps in family.schedules[name]])
    return np.searchsorted(ends[:-1], np.arange(family.horizon), side="right")


def tracking_scores(family: TaskFamily, name: str, velocity: Array) -> dict[str, float]:
    """From `velocity`, `[trials, horizon]`. Nothing, unless the dial asks for a velocity.

    A part has settled at the first step from which the mean velocity over a window is within
    tolerance. One that never does counts its whole length.
    """
    parts, errors, delays, scores = segments(family, name), [], [], {}
    for part, (dial, _) in enumerate(family.schedules[name]):
        speeds, goal = velocity[:, parts == part], np.array(dial)
        window = min(SETTLING_WINDOW, speeds.shape[1])
        error = family.tracking_error(goal, speeds)
        smooth = family.tracking_error(
            goal, sliding_window_view(speeds, window, axis=1).mean(axis=2)
        )
        if error is None or smooth is None:
            return {}
        settled = smooth <= SETTLING_TOLERANCE
        delays.append(np.where(settled.any(axis=1), settled.argmax(axis=1), speeds.shape[1]).mean())
        errors.append(error)
        scores[f"tracking_error_part_{part + 1}"] = error.mean()
    switched = delays[1:] or delays  # The first part starts from rest, and follows no switch.
    return {
        "tracking_error": np.hstack(errors).mean(),
        "settling_steps": float(np.mean(switched)),
        **scores,
    }

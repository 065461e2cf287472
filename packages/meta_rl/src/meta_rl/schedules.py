"""Continual adaptation: the task switches in mid-episode, and the policy is given no sign of it."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from meta_rl.family import Array, Simulator, TaskFamily
from meta_rl.player import Player
from meta_rl.trials import Trials

SETTLING_WINDOW = 10  # Steps. A gait's velocity swings widely within a stride.
SETTLING_TOLERANCE = 0.3  # m/s


def play_schedule(
    player: Player, simulator: Simulator, name: str, rng: Generator, forget: bool = False
) -> Trials:
    """One episode in each test trial. `forget` is the control: it clears memory at each switch."""
    family = player.family
    switches = family.switches(name, family.schedules[name], family.dial)
    once = replace(player, family=replace(family, episodes=1))
    with once.playing(simulator, np.tile(switches[0], (family.test_trials, 1)), rng) as lanes:
        while len(live := lanes.live):
            if lanes.time and lanes.time in switches:
                simulator.set_tasks(live, np.tile(switches[lanes.time], (len(live), 1)))
                if forget:
                    lanes.forget(live)
            lanes.step()
    return lanes.trials()


def timeline(trials: Trials, values: Array, horizon: int) -> Array:
    """`values` as `[trials, horizon]`, with zeros after an early end."""
    table = np.zeros((len(trials.tasks), horizon))
    table[trials.trial, np.arange(len(values)) - trials.starts[trials.trial]] = values
    return table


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
        own, goal = velocity[:, parts == part], np.array(dial)
        window = min(SETTLING_WINDOW, own.shape[1])
        error = family.tracking_error(goal, own)
        smooth = family.tracking_error(goal, sliding_window_view(own, window, axis=1).mean(axis=2))
        if error is None or smooth is None:
            return {}
        settled = smooth <= SETTLING_TOLERANCE
        delays.append(np.where(settled.any(axis=1), settled.argmax(axis=1), own.shape[1]).mean())
        errors.append(error)
        scores[f"tracking_error_part_{part + 1}"] = error.mean()
    switched = delays[1:] or delays  # The first part starts from rest, and follows no switch.
    return {
        "tracking_error": np.hstack(errors).mean(),
        "settling_steps": float(np.mean(switched)),
        **scores,
    }

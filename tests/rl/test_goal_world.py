"""The two cases of theorem A.5, checked by playing policies in the environment."""

from itertools import permutations

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rl_adapter  # noqa: F401

gammas = st.sampled_from([0.5, 0.9, 0.99])


def polygon(count, radius):
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def value(goal, waypoints, reach, gamma, near=None):
    """The discounted return of heading for each waypoint in turn until it is `near`."""
    env = gymnasium.make("rl_adapter/GoalWorld-v0", reach=reach, horizon=1000).unwrapped
    point, steps = env.reset(options={"context": goal})[0]["obs"], 0
    for waypoint in waypoints:
        while (distance := np.linalg.norm(waypoint - point)) >= (near or reach - 1e-5):
            seen, _, arrived, *_ = env.step((waypoint - point) / distance)
            if arrived:
                return gamma**steps
            point, steps = seen["obs"], steps + 1
    return 0.0


def ratio(goals, waypoints, reach, gamma, near=None):
    """An unaware route's value over that of heading straight for the true goal."""
    unaware = sum(value(goal, waypoints, reach, gamma, near) for goal in goals)
    return unaware / sum(value(goal, [goal], reach, gamma) for goal in goals)


def far_bound(count, steps, gamma):
    return (1 - gamma ** (count * steps)) / (count * (1 - gamma**steps))


@given(st.integers(2, 4), st.integers(1, 2), st.integers(7, 12), gammas)
def test_far_goals_bound_every_tour(count, reach, radius, gamma):
    goals = polygon(count, radius + 0.3)
    spacing = np.linalg.norm(goals[0] - goals[1])
    best = max(ratio(goals, [goals[0], *rest], reach, gamma) for rest in permutations(goals[1:]))
    assert spacing > 4 * reach
    assert 1 / count - 1e-9 <= best <= far_bound(count, np.ceil(spacing - 2 * reach), gamma) + 1e-9


def test_the_bound_fails_with_steps_counted_between_centres_as_printed():
    goals = polygon(2, 5.5)
    # The first goal takes 4 steps and the second 8 more, though the centres are 11 apart.
    assert ratio(goals, goals, 2, 0.9) == pytest.approx((1 + 0.9**8) / 2)
    assert ratio(goals, goals, 2, 0.9) > far_bound(2, 11, 0.9)


@given(st.integers(2, 8), st.integers(2, 4), st.integers(6, 12), gammas)
def test_close_goals_cost_at_most_reach_steps(count, reach, distance, gamma):
    centre = np.array([distance + 0.25, 0])
    goals = centre + polygon(count, 0.49 * reach)
    assert gamma**reach <= ratio(goals, [centre], reach, gamma, near=0.5) <= 1

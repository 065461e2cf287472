import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferbench.compare.aggregates import (
    interquartile_mean,
    probability_of_improvement,
    profile,
)


def strata(*tasks):
    return [np.array(scores, float) for scores in tasks]


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(strata([0, 1, 2, 3], [4, 9, 10, 1000])).value == (2 + 3 + 4 + 9) / 4


def test_the_probability_of_improvement_counts_ties_half_and_tasks_equally():
    # The first task has three wins and a tie in four pairs, and the second one win in three.
    found = probability_of_improvement(strata([2, 3], [5]), strata([1, 2], [4, 6, 7]))
    assert found.value == pytest.approx((3.5 / 4 + 1 / 3) / 2)


def test_a_profile_weighs_tasks_equally():
    shares = profile(strata([0.2, 0.6], [0.9] * 4), np.array([0, 0.2, 0.7, 0.9]))
    assert shares.tolist() == [1, 0.75, 0.5, 0]


def test_seeds_are_redrawn_within_their_task():
    assert interquartile_mean(strata([0] * 10, [1] * 10)) == (0.5, 0.5, 0.5)


def test_the_interval_of_ten_seeds_by_hand():
    # The IQM is the mean of the middle six draws. With k ones drawn it is 0 for k < 3, which has a
    # chance of 0.38. It is at least 4/6 for k > 5 (0.047), and more only for k > 6 (0.011).
    assert interquartile_mean(strata([0] * 7 + [1] * 3)) == pytest.approx((1 / 6, 0, 4 / 6))


@pytest.mark.parametrize("tasks", [(range(9),), ([1, 2], range(20))])
def test_too_few_seeds_give_no_interval(tasks):
    assert interquartile_mean(strata(*tasks)).low is None


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=4)] * 2)
def test_two_methods_chances_against_each_other_add_up(first, second):
    there, back = (
        probability_of_improvement(strata(a), strata(b)).value
        for a, b in ((first, second), (second, first))
    )
    assert there + back == pytest.approx(1)

"""The statistics behind a verdict: by hand, against scipy, and by simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rows import Runs, compared
from transferbench.compare.differences import Finding, Sample, judge_together, mean_difference


def sample(*scores, first_seed=0, failed=0):
    return Sample(dict(enumerate(scores, start=first_seed)), failed)


def finding(ours, theirs, margin=None, comparisons=1):
    return Finding(mean_difference([(ours, theirs)]), margin, comparisons)


def test_a_paired_interval_by_hand():
    # The differences are 1, 2 and 3, and Student's t for two degrees of freedom is 4.303.
    found = finding(sample(11, 52, 93), sample(10, 50, 90))
    reach = 4.303 / 3**0.5
    assert found.interval == pytest.approx((2, 2 - reach, 2 + reach), abs=1e-3)
    assert found.p == pytest.approx(stats.ttest_rel([11, 52, 93], [10, 50, 90]).pvalue)


def test_other_seeds_are_not_paired_and_the_smaller_sample_sets_the_freedom():
    found = finding(sample(1, 2, 3), sample(0, 0, 2, 2, first_seed=7))
    reach = 4.303 * math.sqrt(1 / 3 + (4 / 3) / 4)
    assert found.interval == pytest.approx((1, 1 - reach, 1 + reach), abs=1e-3)


def test_a_further_seed_of_one_side_does_not_undo_the_pairing():
    found = finding(sample(11, 51.1, 90.9), sample(10, 50, 90, 500))
    assert (found.verdict, found.difference.value) == ("better", pytest.approx(1))


def test_comparisons_widen_the_interval_and_raise_p():
    difference = mean_difference([(sample(1, 1.5, 2), sample(0, 0, 0))])
    (alone,), (among, *_) = (judge_together([(difference, None)] * count) for count in (1, 4))
    assert (alone.verdict, among.verdict) == ("better", "undecided")
    assert among.p == pytest.approx(4 * alone.p)
    assert among.interval.high == pytest.approx(1.5 + stats.t.isf(0.05 / 8, 2) * 0.5 / 3**0.5)


@pytest.mark.parametrize(
    ("differences", "margin", "verdict"),
    [
        ((5, 5.1, 4.9), 1, "better"),
        ((-5, -5.1, -4.9), 1, "worse"),
        ((0.5, 0.51, 0.49), 1, "equivalent"),
        ((0, 0, 0), 1, "equivalent"),
        ((0, 0, 0), None, "undecided"),
        ((1e-12, 1e-12, 1e-12), None, "undecided"),
        ((-2, 0, 2), 1, "undecided"),
        ((5, 5), 1, "undecided"),
    ],
)
def test_the_four_verdicts(differences, margin, verdict):
    ours, theirs = sample(*(1 + d for d in differences)), sample(*(1 for _ in differences))
    assert finding(ours, theirs, margin).verdict == verdict


def test_no_verdict_favours_a_side_with_a_failed_seed():
    high, low, failing = sample(5, 5.1, 4.9), sample(0, 0, 0), {"failed": 1}
    assert finding(high._replace(**failing), low).verdict == "undecided"
    assert finding(low._replace(**failing), high).verdict == "worse"
    assert finding(high, low._replace(**failing)).verdict == "better"
    assert finding(high._replace(**failing), high, margin=1).verdict == "undecided"


def test_seeds_needed_is_the_textbook_sample_size():
    # For an effect of one standard deviation, a paired test has 80% power with 10 pairs.
    assert finding(sample(0, 1, 2), sample(0, 0, 0)).seeds_needed == 10
    assert finding(sample(-1, 0, 1), sample(0, 0, 0), margin=1).seeds_needed == 10
    assert finding(sample(-1, 0, 1), sample(0, 0, 0)).seeds_needed is None


def test_a_task_that_is_listed_twice_adds_no_confidence():
    pair = sample(1, 2, 4), sample(0, 1, 0)
    assert mean_difference([pair] * 5).error == pytest.approx(mean_difference([pair]).error)


@given(*[st.lists(st.integers(-50, 50), min_size=3, max_size=6)] * 2, st.integers(1, 9))
def test_swapping_sides_mirrors_the_verdict_and_p_agrees_with_it(ours, theirs, comparisons):
    there = finding(sample(*ours), sample(*theirs), None, comparisons)
    back = finding(sample(*theirs), sample(*ours), None, comparisons)
    assert there.ends == pytest.approx(tuple(-end for end in reversed(back.ends)))
    assert (there.p < 0.05) == (there.verdict != "undecided")


# Each draws the errors of [methods, tasks, seeds], with the same expectation for every method.
NOISES = {
    "normal": lambda rng, shape: rng.normal(5, 1, shape),
    "skewed": lambda rng, shape: rng.exponential(1, shape),
    "some seeds never learn": lambda rng, shape: (
        rng.normal(1, 0.1, shape) + 8 * (rng.random(shape) < 0.3)
    ),
    "a shared model": lambda rng, shape: rng.normal(5, 1, shape[1:]) + rng.normal(0, 0.02, shape),
    "one model on all tasks": lambda rng, shape: (
        rng.normal(5, 1, (shape[0], 1, shape[2])) + rng.normal(0, 0.1, shape)
    ),
}


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_at_most_one_verdict_in_twenty_is_false(seeds):
    """With no true effect, through the whole of `Comparison`: for single tasks and aggregates."""
    rng, false = np.random.default_rng(seeds), {"pairs": [], "aggregates": []}
    for noise in list(NOISES.values()) * 40:
        errors = noise(rng, (3, 3, seeds))
        comparison = compared(
            Runs(method, errors[m, task].tolist(), f"slope={task}")
            for m, method in enumerate(("descent", "crawl", "mine"))
            for task in range(3)
        )
        (ranking,) = comparison.rankings
        kinds = {"pairs": comparison.pairs, "aggregates": ranking.challengers.values()}
        for kind, contests in kinds.items():
            false[kind] += [comparison.findings[c].verdict in ("better", "worse") for c in contests]
    assert np.mean(false["pairs"]) <= 0.05
    assert np.mean(false["aggregates"]) <= 0.05


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("tasks", [1, 4])
@pytest.mark.parametrize(
    ("effect", "wrong"),
    [(0, {"better", "worse"}), (1, {"worse", "equivalent"})],
    ids=["no effect", "an effect of the margin"],
)
def test_the_chance_of_any_false_verdict_in_a_table(seeds, tasks, effect, wrong):
    """The bound is tight for normal scores, so it is given two standard errors of the count."""
    rng, tables = np.random.default_rng([seeds, tasks]), 500
    false = 0
    for scores in rng.normal(0, 0.5, (tables, 4, tasks, seeds)):
        theirs, *others = scores[0], *(scores[1:] + effect)
        pairs = ([(sample(*a), sample(*b)) for a, b in zip(o, theirs, strict=True)] for o in others)
        findings = judge_together([(mean_difference(pair), 1) for pair in pairs])
        false += any(found.verdict in wrong for found in findings)
    assert false / tables <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / tables)


def test_a_true_effect_is_found_as_often_as_seeds_needed_plans_for():
    tables = np.random.default_rng(0).normal(1, 1, (500, 10))
    found = [finding(sample(*scores), sample(*[0] * 10)).verdict for scores in tables]
    assert found.count("better") / 500 == pytest.approx(0.8, abs=0.05)

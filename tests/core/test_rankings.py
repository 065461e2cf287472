"""Who is set against whom, and on which tasks."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
from matplotlib.text import Text

from rows import REGISTRY, Runs, compared, results_of
from transferbench import UsageError
from transferbench.compare.comparison import Comparison
from transferbench.compare.figures import gain_against_cost, overview, profiles
from transferbench.compare.inputs import Inputs
from transferbench.compare.tables import pairs
from transferbench.report.labels import placed

BASELINE, BETTER = Runs("descent", [8, 8.1, 7.9]), Runs("crawl", [5, 5.2, 4.8])


def gains(ranking):
    return {name: round(c.difference.value, 6) for name, c in ranking.challengers.items()}


def names(comparison):
    return [tuple(row[1:4]) for row in pairs(comparison).rows]


def test_methods_are_ranked_only_on_tasks_that_they_all_ran():
    easy = [Runs(m, [e] * 3, "slope=1") for m, e in (("descent", 9), ("crawl", 1), ("mine", 2))]
    comparison = compared([BASELINE, BETTER, *easy])
    both, shared = comparison.rankings
    assert (both.tasks, gains(both)) == (["fit", "fit slope=1"], {"crawl": 0.55})
    assert (shared.tasks, gains(shared)) == (["fit slope=1"], {"crawl": 0.8, "mine": 0.7})
    assert list(map(shared.place, ("crawl", "mine", "descent"))) == [1, 2, 3]
    (picture,) = overview(comparison, [shared])
    dots = [
        line.get_xdata()[0] for line in picture.figure.axes[0].lines if line.get_marker() == "o"
    ]
    assert dots == pytest.approx([0.8, 0.7])


def test_variants_with_the_very_same_scores_are_one_task_and_one_comparison():
    errors = {"descent": [5, 6, 7], "crawl": [4.9, 5.7, 6.99]}
    twice = compared(Runs(m, errors[m], f"size={size}") for m in errors for size in (1, 2))
    once = compared(Runs(method, errors[method]) for method in errors)
    ((contest,), (alone,)) = (c.rankings[0].challengers.values() for c in (twice, once))
    assert len(twice.rankings) == len(contest.contenders) == 1
    assert twice.findings[contest] == once.findings[alone]


def test_other_budgets_and_presets_are_never_pooled():
    for other in ({"budget": 99}, {"preset": "smoke"}):
        comparison = compared([BASELINE, Runs("crawl", [3] * 3, **other)])
        assert comparison.pairs == comparison.rankings == []
        assert "no run of descent with the same budget" in comparison.notes[0]


def test_a_task_at_two_budgets_has_two_pairs_and_is_ranked_at_the_greater():
    longer = [Runs("descent", [4] * 3, budget=99), Runs("crawl", [3] * 3, budget=99)]
    comparison = compared([BASELINE, BETTER, *longer])
    assert [variant for variant, *_ in names(comparison)] == ["steps=9", "steps=99"]
    assert list(map(gains, comparison.rankings)) == [{"crawl": 0.1}]


def test_any_method_can_be_the_baseline():
    comparison = compared([BASELINE, BETTER], against="crawl")
    assert names(comparison) == [("", "descent", "crawl")]
    assert gains(comparison.rankings[0]) == {"descent": -0.3}
    with pytest.raises(UsageError, match="Did you mean 'crawl'"):
        compared([BASELINE, BETTER], against="crawll")


def test_a_failed_seed_is_named_and_bars_a_win():
    comparison = compared([BASELINE, Runs("crawl", [*BETTER.errors, None])])
    assert {found.verdict for found in comparison.findings.values()} == {"undecided"}
    assert "1 of 4 seed(s) failed" in comparison.notes[0]


def test_a_pair_has_the_same_verdict_in_the_ranking():
    comparison = compared([BASELINE, BETTER, Runs("mine", [7, 7.5, 7.2])])
    ranked = comparison.rankings[0].challengers
    assert [comparison.findings[pair].comparisons for pair in comparison.pairs] == [2, 2]
    assert all(ranked[pair.method] == pair for pair in comparison.pairs)


@pytest.mark.parametrize("length", [5, 20, 120])
def test_a_legend_of_many_long_names_fits_its_figure(length):
    runs = [Runs(f"{k:a>{length}}", [3]) for k in range(16)]
    figure = profiles(compared([BASELINE, *runs]).rankings[0])[0].figure
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert figure.axes[0].bbox.height / figure.dpi > 1.5


@pytest.mark.parametrize(("device", "ratio"), [("cpu", 5 / 7), ("cuda", None), (None, 5 / 7)])
def test_seconds_on_a_gpu_are_never_set_against_seconds_on_a_cpu(device, ratio):
    def on(kind, runs):
        identity = kind and SimpleNamespace(device=kind)
        results = placed(results_of([runs]), REGISTRY)
        return [replace(result, identity=identity) for result in results]

    comparison = Comparison(Inputs([*on("cpu", BASELINE), *on(device, BETTER)]), REGISTRY)
    contest = comparison.rankings[0].challengers["crawl"]
    assert contest.relative_cost("train_seconds") == pytest.approx(ratio)


def test_points_that_coincide_get_labels_that_do_not():
    comparison = compared([BASELINE, *(Runs(f"method-{k:02}", [3]) for k in range(12))])
    (picture,) = gain_against_cost(comparison, comparison.rankings[0])
    (axes,) = picture.figure.axes
    boxes = sorted(map(Text.get_window_extent, axes.texts), key=lambda box: box.y0)
    assert len(boxes) == 12
    assert all(lower.y1 <= upper.y0 for lower, upper in pairwise(boxes))

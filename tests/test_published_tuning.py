"""Every method on a published leaderboard had the same trials, and runs with the best of them."""

import csv
from collections import defaultdict

import pytest

from nlp_ttt.track import choices
from nlp_ttt.track.shifts import CANDIDATES, experiment_name
from support import ROOT
from transferbench import read_results
from transferbench.registry import discover

RESULTS = ROOT / "benchmarks" / "results"


@pytest.fixture(params=["control", "robots"])
def track(request):
    return discover().tracks[request.param]


def published_trials(track):
    trials = defaultdict(list)
    with (RESULTS / "tuning" / f"{track.label}.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            trials[row.pop("experiment"), row.pop("method")].append(row)
    return trials


def test_each_published_method_had_the_tracks_trials_on_the_source_split(track):
    trials = published_trials(track)
    for suite in {stage.suite for stage in track.stages}:
        rows = read_results(RESULTS / suite).query("preset == @track.label")
        assert len(rows)
        for pair in set(zip(rows.experiment, rows.method, strict=True)):
            assert len(trials[pair]) == track.trials, pair
            assert {row["split"] for row in trials[pair] if not row["error"]} == {"source"}


def test_the_tuned_settings_are_those_of_the_best_trials(track):
    expected = {}
    for (experiment, method), rows in published_trials(track).items():
        best = max((row for row in rows if not row["error"]), key=lambda row: float(row["value"]))
        for name in best.keys() - {"trial", "split", "metric", "value", "error"}:
            if best[name]:
                expected[f"{experiment}/{method}.{name}"] = best[name]
    assert {key: str(value) for key, value in track.tuned.items()} == expected


def test_each_published_text_method_was_selected_for_every_shift_that_it_ran_on():
    label = discover().tracks["text"].label
    rows = read_results(RESULTS / "nlp")
    rows = rows[(rows.preset == label) & rows.method.isin(CANDIDATES)]
    selected = {
        (experiment_name(shift), method)
        for method, shifts in choices.read_selection(choices.PUBLISHED).items()
        for shift in shifts
    }
    assert len(rows)
    assert set(zip(rows.experiment, rows.method, strict=True)) == selected

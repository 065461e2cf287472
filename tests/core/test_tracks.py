import json
import shutil
from dataclasses import replace
from itertools import product

import pytest

import toy
import transferbench
from support import results
from transferbench import Stage, Track, main
from transferbench.compare.comparison import Comparison
from transferbench.compare.inputs import read_inputs
from transferbench.planning.request import Request
from transferbench.planning.tracks import plan_track
from transferbench.registry import discover

LINES = Track(
    name="lines",
    version=2,
    summary="Two lines.",
    seeds=3,
    methods=("descent", "crawl"),
    stages=(
        Stage(suite="toy", experiment="steep", steps=12, settings={"crawl.steps": 6}),
        Stage(suite="toy", experiment="gentle", steps=10, settings={"slope": 1}),
    ),
)


def register(registry):
    toy.register(registry)
    fit = registry.shelf("toy").experiments["fit"]
    presets = {**fit.presets, "standard": replace(fit.presets["smoke"], evaluations=0)}
    for name in ("steep", "gentle"):
        registry.add_experiment("toy", replace(fit, name=name, presets=presets))
    registry.add_method("toy", "mine", toy.Descent)
    registry.add_track(LINES)


def run_track(out, *arguments):
    options = ("--track", "lines", "--workers", 1, "--device", "cpu", "--out", out, *arguments)
    return main(["run", *map(str, options)], [register])


@pytest.fixture(scope="module")
def baselines(tmp_path_factory):
    out = tmp_path_factory.mktemp("baselines")
    assert run_track(out) == 0
    return out


@pytest.fixture
def rows(baselines, tmp_path, monkeypatch):
    """The baselines, as published rows."""
    (folder := tmp_path / "published" / "toy").mkdir(parents=True)
    for name in ("results.csv", "identities.json"):
        shutil.copy(baselines / name, folder)
    for module in ("report.labels", "report.published", "compare.inputs"):
        monkeypatch.setattr(f"transferbench.{module}.PUBLISHED", folder.parent)
    return folder / "results.csv"


def test_it_runs_its_tasks_budgets_and_seeds(baselines):
    found = {
        tuple(row[name] for name in ("experiment", "method", "preset", "budget", "seed"))
        for row in results(baselines)
    }
    budgets = {"steep descent": 12, "steep crawl": 6, "gentle descent": 10, "gentle crawl": 10}
    assert found == {
        (*names.split(), "lines-v2", str(budget), seed)
        for names, budget in budgets.items()
        for seed in "012"
    }


def test_it_ends_with_the_users_rank_among_the_published_rows(rows, tmp_path, capsys):
    assert run_track(tmp_path / "mine", "--methods", "mine", "--set", "lr=0.02") == 0
    shown = capsys.readouterr().out
    assert shown.splitlines()[-1].startswith("mine ranks 2 of 3.")
    table = transferbench.read_results(tmp_path / "mine").query("split == 'shifted'")
    line = next(line.split() for line in shown.splitlines() if "mine *" in line)
    errors = table.groupby("experiment").value.mean()
    assert line[:4] == ["2", "mine", "*", f"{1 - errors.mean() / 10:.2f}"]
    assert f"{errors.steep:.2f} {errors.gentle:.2f}" in " ".join(line)
    assert "mine <mark>yours</mark>" in (tmp_path / "mine" / "report.html").read_text()

    # `crawl` was published at a budget that `mine` does not have.
    inputs = read_inputs([tmp_path / "mine"], registry := discover([register]), published=True)
    (board,) = Comparison(inputs, registry).track_boards
    assert [entrant.name for entrant in board.ranked] == ["descent", "mine", "crawl"]


def test_a_method_that_lacks_a_seed_or_a_task_is_not_ranked(rows, tmp_path, capsys):
    lines = rows.read_text().splitlines(keepends=True)
    rows.write_text("".join(line for line in lines if ",gentle,line,crawl," not in line))
    options = ("--methods", "mine,descent", "--set", "mine.failing_seed=2")
    assert run_track(tmp_path / "mine", *options) == 1
    shown = capsys.readouterr().out
    assert "crawl (published) is not ranked. On 1 of" in shown
    assert "mine (yours) is not ranked. On 2 of" in shown
    assert "descent ranks 1 of 2." in shown


def test_smoke_tries_its_tasks_and_ranks_nothing(rows, tmp_path, capsys):
    table = transferbench.run(track="lines", preset="smoke", out=tmp_path, plugins=[register])
    assert set(table.preset) == {"smoke"}
    assert set(table.experiment) == {"steep", "gentle"}
    assert "rank" not in capsys.readouterr().out.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--track line", "Did you mean 'lines'?"),
        ("--seeds 1", "a track fixes seeds"),
        ("--preset paper", "a track fixes preset"),
        ("--grid lr=1,2", "a track fixes grid"),
        ("--set slope=0", "which the track fixes"),
        ("--set stepe/lr=1", "Did you mean 'steep'?"),
        ("--set crawl.steps=11", "allows 10 steps on gentle"),
    ],
)
def test_what_would_make_the_ranking_unfair_is_refused(tmp_path, capsys, arguments, message):
    assert run_track(tmp_path / "out", *arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "runs"), [("control", 4 * 17 * 10), ("robots", 3 * 6 * 5)])
def test_the_built_in_tracks_have_one_task_in_each_stage(tmp_path, capsys, name, runs):
    assert main(["run", "--track", name, "--dry-run", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count(f"-{name}-v1/") == runs


def test_on_the_robots_the_told_and_the_unaware_start_alike():
    registry = discover()
    track, request = replace(registry.tracks["robots"], seeds=1, tuned={}), Request(device="cpu")
    runs = plan_track(track, replace(request, methods=("ppo-concat", "ppo")), registry)
    recipes = {(r.recipe.labels["experiment"], r.recipe.labels["method"]): r.recipe for r in runs}
    for stage in track.stages:
        told, unaware = (recipes[stage.experiment, name].method for name in ("ppo-concat", "ppo"))
        for name in ("lr", "epochs", "minibatches", "gamma", "gae_lambda", "initial_log_std"):
            assert getattr(told, name) == getattr(unaware, name), (stage.experiment, name)
        task = recipes[stage.experiment, "ppo"].task
        assert told.sizes(task).observation == unaware.state_size(task)
        assert told.sizes(task).scaled(256) == unaware.hidden_size
        assert unaware.anneal_lr  # The told learner's rate always falls.


def rates(out):
    """The `lr` that each method ran with on each task."""
    configs = (json.loads(path.read_text()) for path in out.glob("toy/*/*/seed-0/config.json"))
    return {(c["experiment"], c["method"]): c["method_settings"]["lr"] for c in configs}


def register_tuned(registry):
    register(registry)
    stages = [replace(stage, settings={"lr": 0.01, "unheard_of": 1}) for stage in LINES.stages]
    tuned = {"steep/descent.lr": 0.02, "gentle/descent.lr": 0.03, "gentle/crawl.lr": 0.04}
    registry.add_track(replace(LINES, name="tuned", seeds=1, stages=tuple(stages), tuned=tuned))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.02, 0.01, 0.03, 0.01]),
        ({"lr": 0.05}, [0.05] * 4),
        ({"mine.lr": 0.05, "gentle/mine.lr": 0.06}, [0.02, 0.05, 0.03, 0.06]),
    ],
)
def test_the_user_overrules_the_tuning_which_overrules_the_stage(tmp_path, settings, expected):
    options = {"methods": "descent,mine", "settings": settings, "plugins": [register_tuned]}
    transferbench.run(track="tuned", out=tmp_path, **options)
    assert rates(tmp_path) == dict(
        zip(product(("steep", "gentle"), ("descent", "mine")), expected, strict=True)
    )

import csv
import json
import math
from dataclasses import dataclass, replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import toy
from support import results, run
from toy import run_toy
from transferbench import (
    Experiment,
    Learner,
    Method,
    Preset,
    Range,
    Stage,
    Track,
    Update,
    UsageError,
    main,
    setting,
)
from transferbench.planning.request import Request
from transferbench.tuning.search import Trial, propose
from transferbench.tuning.tuner import FIRST_TUNING_SEED


@dataclass(frozen=True, kw_only=True)
class Guess(Method):
    """Its source error is least at x = 0.3, and its shifted error at x = 1."""

    x: float = setting(0.9, search=Range(0.0, 1.0))
    validated: bool = False
    failing_below: float = -1.0
    refused_below: float = -1.0

    def check(self, task):
        if self.x < self.refused_below:
            raise UsageError("x is too small.")

    def learner(self, task, trainer, steps):
        if self.x < self.failing_below and trainer.seeds[0] % 2:
            raise RuntimeError("this seed diverged")
        return Guesser(self)


@dataclass(frozen=True, kw_only=True)
class Pick(Guess):
    x: float = setting(0.9, search=(0.0, 0.25, 0.9))


@dataclass(frozen=True, kw_only=True)
class Fixed(Method):
    def learner(self, task, trainer, steps):
        return Guesser(Guess())


class Guesser(Learner):
    def __init__(self, method):
        self.method = method

    def update(self, step):
        return Update()

    def evaluate(self):
        optima = {"source": 0.3, "shifted": 1.0}
        if self.method.validated:
            optima["validation"] = 0.6
        return [{split: {"error": abs(self.method.x - x)} for split, x in optima.items()}]

    def parts(self):
        return {}


def register(registry):
    toy.register(registry)
    for method in (Guess, Pick, Fixed):
        registry.add_method("toy", method.__name__.lower(), method)
    registry.add_task("toy", "unscaled", toy.Line)
    common = {"summary": "", "methods": ("guess",), "presets": {"smoke": Preset(steps=1, seeds=1)}}
    registry.add_experiment("toy", Experiment(name="guess", task="line", **common))
    registry.add_experiment("toy", Experiment(name="unscaled", task="unscaled", **common))


def tune(out, *arguments):
    guess = ("--suite", "toy", "--experiment", "guess")
    return run(out, *guess, *arguments, plugins=[register], command="tune")


def best(out):
    return yaml.safe_load((out / "best.yaml").read_text())


def trials(out, method=None):
    with (out / "trials.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if method in (None, row["method"])]


def test_every_method_gets_the_same_trials_and_run_takes_the_best(tmp_path):
    out = tmp_path / "tuning"
    assert run_toy(out, "--trials", 5, "--seeds", 2, "--set", "slope=4", command="tune") == 0
    descent, crawl = trials(out, "descent"), trials(out, "crawl")
    assert len(descent) == len(crawl) == 5
    assert (descent[0]["lr"], crawl[0]["lr"]) == ("0.1", "0.001")
    assert [row["lr"] for row in descent[1:]] == [row["lr"] for row in crawl[1:]]
    chosen = min(crawl, key=lambda row: float(row["value"]))
    assert best(out)["crawl.lr"] == float(chosen["lr"]) != 0.001

    command = ["run", "--config", str(out / "best.yaml"), "--out", str(tmp_path / "runs")]
    assert main([*command, "--workers", "1"], [toy.register]) == 0
    assert {row["seed"] for row in results(tmp_path / "runs")} == {"0", "1", "2"}
    config = json.loads(next(tmp_path.glob("runs/toy/*/crawl*/*/config.json")).read_text())
    assert config["method_settings"]["lr"] == float(chosen["lr"])
    assert config["task_settings"] == {"slope": 4}


@pytest.mark.parametrize(
    ("arguments", "optimum"),
    [((), 0.3), (("--set", "validated=true"), 0.6), (("--experiment", "unscaled"), 0.3)],
)
def test_it_selects_on_validation_or_source_and_never_on_the_shift(
    tmp_path, capsys, arguments, optimum
):
    assert tune(tmp_path, "--trials", 16, *arguments) == 0
    assert best(tmp_path)["guess.x"] == pytest.approx(optimum, abs=0.05)
    assert "shifted" not in capsys.readouterr().out + (tmp_path / "trials.csv").read_text()


def test_its_seeds_are_beyond_runs_reach_and_nothing_reports_them(tmp_path, capsys):
    assert tune(tmp_path, "--trials", 2, "--seeds", 2) == 0
    seeds = {int(path.name.removeprefix("seed-")) for path in tmp_path.rglob("seed-*")}
    assert seeds == {FIRST_TUNING_SEED, FIRST_TUNING_SEED + 1}
    with pytest.raises(UsageError, match="first_seed must be at most"):
        Request(first_seed=FIRST_TUNING_SEED - 10_000)
    assert not list(tmp_path.rglob("results.csv"))
    folder = str(tmp_path / "trials")
    assert main(["report", folder]) == 2
    assert main(["compare", folder, "--out", str(tmp_path / "compared")], [register]) == 2
    assert run_toy(folder) == 2
    assert capsys.readouterr().err.count("which are no results") == 3


def test_a_longer_search_continues_a_shorter_one(tmp_path):
    assert tune(tmp_path / "continued", "--trials", 10) == 0
    ended = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("status.json")}
    next(iter(ended)).unlink()  # As if the command had been stopped during this trial.
    assert tune(tmp_path / "continued", "--trials", 14) == 0
    assert sum(path.stat().st_mtime_ns != time for path, time in ended.items()) == 1
    assert tune(tmp_path / "whole", "--trials", 14) == 0
    assert trials(tmp_path / "continued") == trials(tmp_path / "whole")


@pytest.mark.parametrize(
    ("limit", "error"), [("failing_below", "diverged"), ("refused_below", "too small")]
)
def test_a_trial_with_a_failed_seed_or_refused_settings_cannot_win(tmp_path, limit, error):
    assert tune(tmp_path, "--trials", 8, "--seeds", 2, "--set", f"{limit}=0.5") == 0
    assert 0.5 <= best(tmp_path)["guess.x"] < 0.9
    failed = [row for row in trials(tmp_path) if float(row["x"]) < 0.5]
    assert failed
    assert all(error in row["error"] and not row["value"] for row in failed)


def test_without_one_good_trial_there_is_no_best(tmp_path, capsys):
    assert tune(tmp_path, "--trials", 2, "--seeds", 2, "--set", "failing_below=2") == 1
    assert "every trial of guess failed" in capsys.readouterr().err
    assert not (tmp_path / "best.yaml").exists()


def test_small_spaces_are_used_up_and_the_users_settings_are_kept(tmp_path, capsys):
    methods = ("--methods", "guess,pick,fixed")
    assert tune(tmp_path, *methods, "--trials", 9, "--set", "guess.x=0.7") == 0
    assert sorted(row["x"] for row in trials(tmp_path, "pick")) == ["0.0", "0.25", "0.9"]
    assert len(trials(tmp_path, "guess")) == len(trials(tmp_path, "fixed")) == 1
    assert (best(tmp_path)["guess.x"], best(tmp_path)["pick.x"]) == ("0.7", 0.25)
    assert "fixed searches nothing" in capsys.readouterr().err


def test_a_trial_is_the_mean_over_variants_and_seeds(tmp_path):
    options = ("--experiment", "slopes", "--methods", "crawl", "--seeds", 2, "--trials", 1)
    assert run_toy(tmp_path, *options, command="tune") == 0
    errors = [
        [row["value"] for row in map(json.loads, path.open()) if row["split"] == "source"][-1]
        for path in tmp_path.rglob("metrics.jsonl")
    ]
    assert len(errors) == 4
    assert float(trials(tmp_path)[0]["value"]) == pytest.approx(sum(errors) / 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--trials 0", "trials must be at least 1"),
        ("--trials many", "trials must be a whole number"),
        ("--trails 3", "Did you mean '--trials'?"),
        ("--suite all", "one suite at a time"),
        ("--trials 1000 --seeds 1000", "the limit is 100,000"),
        ("--set descent.rate=1", "unknown setting of descent"),
    ],
)
def test_bad_input_trains_nothing(tmp_path, capsys, arguments, message):
    assert run_toy(tmp_path / "out", *arguments.split(), command="tune") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@given(st.integers(0, 1000), st.floats(1e-6, 1), st.floats(2, 1e3), st.booleans())
def test_proposals_are_new_repeatable_and_within_the_space(seed, low, ratio, log):
    sizes = ((32,), (64, 64))
    space = {"rate": Range(low, low * ratio, log), "depth": Range(1, 4), "sizes": sizes}
    finished = [Trial({"rate": -1.0, "depth": 9, "sizes": ()}, -math.inf)]
    proposals = propose(space, finished, 4, seed)
    assert proposals == propose(space, finished, 4, seed)
    assert len({tuple(settings.values()) for settings in proposals}) == 4
    for settings in proposals:
        assert low <= settings["rate"] <= low * ratio
        assert settings["depth"] in range(1, 5)
        assert settings["sizes"] in sizes


def register_track(registry):
    register(registry)
    guess = registry.shelf("toy").experiments["guess"]
    standard, stages = {"standard": guess.presets["smoke"]}, []
    for name, settings in {"plain": {"x": 0.5}, "validated": {"validated": True}}.items():
        registry.add_experiment("toy", replace(guess, name=name, presets=standard))
        stages.append(Stage(suite="toy", experiment=name, steps=1, settings=settings))
    fixed = {"version": 1, "summary": "", "seeds": 1, "methods": ("pick",), "trials": 3}
    registry.add_track(Track(name="two", stages=tuple(stages), tuned={"plain/pick.x": 0}, **fixed))


def test_a_track_is_tuned_task_by_task_from_its_untuned_settings(tmp_path):
    def on_track(command, out, *arguments):
        flags = ("--track", "two", "--workers", "1", "--out", str(tmp_path / out), *arguments)
        assert main([command, *flags], [register_track]) == 0

    on_track("tune", "tuning")
    plain, validated = (trials(tmp_path / "tuning" / name) for name in ("plain", "validated"))
    assert (len(plain), plain[0]["x"], len(validated), validated[0]["x"]) == (3, "0.5", 3, "0.9")
    found = best(tmp_path / "tuning")
    chosen = float(min(plain, key=lambda row: float(row["value"]))["x"])
    assert found == {"methods": ["pick"], "plain/pick.x": chosen, "validated/pick.x": 0.9}

    on_track("run", "runs", "--config", str(tmp_path / "tuning" / "best.yaml"))
    configs = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/*/*/*/config.json")]
    ran = {config["experiment"]: config["method_settings"]["x"] for config in configs}
    assert ran == {"plain": chosen, "validated": 0.9}


def test_a_stage_keeps_a_setting_out_of_the_search_on_its_task_alone(tmp_path):
    def register_unsearched(registry):
        register_track(registry)
        plain, validated = registry.tracks["two"].stages
        stages = (replace(plain, unsearched=("pick.x",)), validated)
        registry.add_track(replace(registry.tracks["two"], name="kept", stages=stages))

    flags = ["--track", "kept", "--workers", "1", "--out", str(tmp_path)]
    assert main(["tune", *flags], [register_unsearched]) == 0
    assert best(tmp_path) == {"methods": ["pick"], "validated/pick.x": 0.9}
    configs = [json.loads(path.read_text()) for path in tmp_path.glob("plain/**/config.json")]
    assert [config["method_settings"]["x"] for config in configs] == [0.5]
    assert len(trials(tmp_path / "validated")) == 3

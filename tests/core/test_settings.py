"""Configuration files, and settings for one method."""

import pytest

from support import run
from toy import run_toy
from transferbench import main
from transferbench.storage.store import Store

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
BAD_FILES = {
    "aliases": (ALIASES, "aliases that stand for over"),
    "circle": ("gamma: &a [*a]", "aliases that stand for over"),
    "depth": ("gamma: " + "[" * 3000 + "]" * 3000, "more than 16 levels"),
    "date": ("out: 2026-13-45", "'2026-13-45' is no valid timestamp"),
    "digits": ("actor_lr: " + "9" * 400, "too large"),
    "more-digits": ("actor_lr: " + "9" * 5000, "is no valid int"),
    "twice": ("gamma: 0.9\nGamma: 0.8", "gamma is given twice"),
    "list": ("- gamma", "lines of the form"),
}


@pytest.mark.parametrize(("text", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_gets_one_line(tmp_path, capsys, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(text)
    assert main(["run", "--suite", "rl", "--preset", "smoke", "--config", "config.yaml"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def stored(out):
    configs = (folder.config() for folder in Store(out).folders())
    return {c["method"]: (c["method_settings"]["lr"], c["budget"]) for c in configs}


def test_a_methods_setting_beats_the_general_one_in_either_order(tmp_path):
    options = ("--set", "Crawl.LR=0.02", "--set", "lr=0.03", "--set", "descent.steps=2")
    assert run_toy(tmp_path, "--seeds", 1, "--steps", 3, *options) == 0
    assert stored(tmp_path) == {"descent": (0.03, 2), "crawl": (0.02, 3)}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((), {"descent": (0.2, 1), "crawl": (0.3, 1)}),
        (("--methods", "crawl"), {"crawl": (0.3, 1)}),
        (("--set", "lr=0.05"), {"descent": (0.05, 1), "crawl": (0.05, 1)}),
    ],
)
def test_flags_replace_what_a_file_says_to_single_methods(tmp_path, arguments, expected):
    (tmp_path / "best.yaml").write_text("seeds: 1\nsteps: 1\ndescent.lr: 0.2\ncrawl.lr: 0.3\n")
    assert run_toy(tmp_path, "--config", tmp_path / "best.yaml", *arguments) == 0
    assert stored(tmp_path) == expected


def test_a_grid_for_one_method_leaves_the_others_one_run(tmp_path):
    assert run_toy(tmp_path, "--seeds", 1, "--steps", 1, "--grid", "crawl.lr=0.01,0.02") == 0
    names = [(c["method"], c["variant"]) for c in (f.config() for f in Store(tmp_path).folders())]
    assert sorted(names) == [("crawl", "lr=0.01"), ("crawl", "lr=0.02"), ("descent", "")]


def test_the_smallest_budget_that_is_not_refused_trains(tmp_path, capsys):
    options = ("--suite", "rl", "--methods", "concat", "--seeds", 1)
    assert run(tmp_path, *options, "--steps", 1) == 2
    fewest = int(capsys.readouterr().err.partition("--steps ")[2].split()[0])
    assert run(tmp_path, *options, "--steps", fewest - 1) == 2
    assert run(tmp_path, *options, "--steps", fewest) == 0
    (folder,) = Store(tmp_path).folders()
    assert [row["value"] > 0 for row in folder.records() if row["metric"] == "updates"] == [True]

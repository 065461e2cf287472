import json

import pytest
import wandb
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import toy
from support import results
from toy import run_toy
from transferbench import main
from transferbench.execution.launch import gpu_slots, jobs_per_gpu, launch
from transferbench.execution.scheduling import make_jobs
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import Registry, discover
from transferbench.storage.store import Store


def planned(suite="toy", **values):
    request = Request.parse({"suite": suite, "preset": "smoke", "seeds": 1, **values})
    return [run.recipe for run in plan(request, discover([toy.register]))]


def test_a_file_and_the_command_line_make_one_grid(tmp_path, capsys):
    config = tmp_path / "grid.yaml"
    config.write_text("methods: descent\nseeds: 1\ngrid:\n  LR: [0.1, 0.2]\n  slope: [7, 8, 9]\n")
    assert run_toy(tmp_path, "--config", config, "--grid", "slope=1,2") == 0
    stored = [folder.config() for folder in Store(tmp_path).folders()]
    assert {
        config["variant"]: (config["method_settings"]["lr"], config["task_settings"]["slope"])
        for config in stored
    } == {f"lr={lr} slope={slope}": (lr, slope) for lr in (0.1, 0.2) for slope in (1, 2)}
    capsys.readouterr()
    run_toy(tmp_path, "--config", config, "--grid", "slope=2,3", "--dry-run")
    assert [line[:5] for line in capsys.readouterr().out.splitlines()] == ["done ", "to do"] * 2


def test_a_grid_crosses_variants_or_replaces_the_key_that_they_vary():
    options = {"experiment": "slopes", "methods": "crawl"}
    crossed = planned(**options, grid={"lr": "1,2"})
    assert [recipe.name for recipe in crossed] == [
        f"crawl slope={s} lr={r}" for s in (1, 5) for r in "12"
    ]
    replaced = planned(**options, grid={"slope": [3, 4]})
    assert [recipe.name for recipe in replaced] == ["crawl slope=3", "crawl slope=4"]
    assert [recipe.steps for recipe in planned(methods="crawl", grid={"steps": "5,6"})] == [5, 6]


def test_precisions_are_variants():
    recipes = planned(methods="crawl", grid={"precision": "fp32,bf16"})
    assert {recipe.name: recipe.precision for recipe in recipes} == {
        "crawl precision=fp32": "fp32",
        "crawl precision=bf16": "bf16",
    }


def test_a_method_without_the_setting_runs_once():
    grid = {"allocation": "[[16, 16, 16, 16], [40, 8, 12, 4]]"}
    recipes = planned("metarl", methods="ppo,rl2-stacked", grid=grid)
    assert [recipe.labels["method"] for recipe in recipes] == ["ppo", "rl2-stacked", "rl2-stacked"]
    assert (recipes[0].name, recipes[2].method.allocation) == ("ppo", (40, 8, 12, 4))


MANY = ",".join(map(str, range(1, 1001)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--grid", "lr=0.1,-1"), "lr must be above 0"),
        (("--grid", "rl=1,2"), "Did you mean 'lr'?"),
        (("--grid", "lr="), "no value for lr"),
        (("--grid", "lr=[1,"), "are not a list"),
        (("--grid", "lr=1,2", "--set", "lr=3"), "both set and in the grid"),
        (("--grid", "seeds=1,2"), "cannot be in a grid"),
        (("--grid", f"lr={MANY}", "--grid", f"slope={MANY}"), "6,000,000 runs, and the limit"),
        (("--set", "processes=2"), "descent trains in one process"),
        (("--set", "mirrors=tensorbord"), "Did you mean 'tensorboard'?"),
    ],
)
def test_bad_sweeps_are_refused_before_any_run(tmp_path, capsys, arguments, message):
    assert run_toy(tmp_path / "out", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_large_grid_gets_tables_and_no_figures(tmp_path, capsys):
    slopes = ",".join(map(str, range(41)))
    options = ("--methods", "descent", "--seeds", 1, "--steps", 1)
    assert run_toy(tmp_path, *options, "--grid", f"slope={slopes}") == 0
    assert "1 more rows" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text()
    assert ("slope=40" in page, "<img" in page) == (True, False)


@pytest.mark.parametrize(
    ("run_gb", "cores", "jobs"),
    [([0.1, 0.2], 16, 4), ([0.1], 2, 2), ([0.1, 2], 16, 2), ([0.1, 0], 16, 1), ([7.5], 0, 1)],
)
def test_a_gpu_of_8_gb_is_shared_as_far_as_cores_and_memory_go(run_gb, cores, jobs):
    assert jobs_per_gpu([size * 2**30 for size in run_gb], 8 * 2**30, cores) == jobs


def test_gpus_are_dealt_evenly(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpu_slots(2, workers=None, processes=1) == ["0", "1"]
    assert gpu_slots(2, workers=3, processes=1) == ["0", "1", "0"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,3,2,1")
    assert gpu_slots(5, workers=None, processes=2) == ["7,5", "3,2"]


def test_each_worker_sees_only_its_own_gpu(tmp_path):
    request = Request(suite="toy", preset="smoke", methods=("descent",), device="cpu")
    launch(make_jobs(plan(request, discover([toy.register])), Store(tmp_path), 2, 2), ["4", "6"])
    seen = [json.loads(path.read_text())["visible"] for path in tmp_path.rglob("gpus.jsonl")]
    assert (len(seen), set(seen)) == (3, {"4", "6"})


@pytest.mark.parametrize("backend", ["fabric", "accelerate"])
def test_mirrors_hold_each_score_once(tmp_path, monkeypatch, backend, capsys):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    options = ("--methods", "descent", "--seeds", 1, "--backend", backend)
    try:
        assert run_toy(tmp_path, *options, "--set", "mirrors=tensorboard,wandb") == 0
    finally:
        wandb.teardown()
    assert "cannot mirror" not in capsys.readouterr().err
    mirrored = [
        (event.step, value.simple_value)
        for path in tmp_path.rglob("tensorboard/events.*")
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.tag == "source/error"
    ]
    rows = [row for row in results(tmp_path) if row["split"] == "source"]
    assert mirrored == [(int(row["step"]), pytest.approx(float(row["value"]))) for row in rows]
    (upload,) = tmp_path.glob("toy/*/*/*/wandb/offline-*/*.wandb")
    assert b"source/error" in upload.read_bytes()


def test_a_suite_that_is_not_installed_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr("transferbench.cli.discover", lambda plugins: Registry())
    assert main(["run", "--suite", "metarl"]) == 2
    assert "pip install ./shared ./packages/meta_rl" in capsys.readouterr().err

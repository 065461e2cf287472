import json
import re

import pytest

import toy
from support import interrupt, results, scores
from toy import run_toy
from transferbench import main
from transferbench.storage.store import Store

COLUMNS = (
    "suite,experiment,task,method,variant,model,preset,budget,config_id,seed,status,step,split,"
    "metric,value"
)


def test_a_sweep_leaves_results_a_report_and_run_folders(tmp_path, capsys):
    assert run_toy(tmp_path) == 0
    rows = results(tmp_path)
    assert ",".join(rows[0]) == COLUMNS
    assert {(row["method"], row["seed"]) for row in rows} == {
        (method, seed) for method in ("descent", "crawl") for seed in "012"
    }
    assert {row["step"] for row in rows} == {"0", "10", "20"}
    costs = {row["metric"]: row["value"] for row in rows if row["split"] == "all"}
    seconds = {"train_seconds", "train_core_seconds", "test_seconds"}
    assert costs.keys() == {"updates", "env_steps", *seconds}
    assert float(costs["updates"]) == 20
    assert re.search(r"descent +3 +[\d.]+ ± [\d.]+", capsys.readouterr().out)
    folder = Store(tmp_path).folders()[0].path
    assert {path.name for path in folder.iterdir()} == {
        *("config.json", "provenance.json", "status.json"),
        *("metrics.jsonl", "checkpoint.safetensors", "gpus.jsonl"),
    }
    assert json.loads((folder / "provenance.json").read_text())["format_version"] == 2
    assert not (tmp_path / "jobs").exists()


def test_only_new_runs_are_trained(tmp_path, capsys):
    run_toy(tmp_path, "--methods", "descent", "--seeds", 2)
    before = results(tmp_path)
    run_toy(tmp_path)
    assert "6 runs, 2 already done" in capsys.readouterr().err
    assert all(row in results(tmp_path) for row in before)


def test_changed_settings_are_kept_apart(tmp_path, capsys):
    run_toy(tmp_path, "--methods", "descent")
    run_toy(tmp_path, "--methods", "descent", "--set", "lr=0.05")
    ids = {row["config_id"] for row in results(tmp_path)}
    shown = capsys.readouterr().out
    assert len(ids) == 2
    assert all(f"({config_id})" in shown for config_id in ids)


def test_workers_and_backends_do_not_change_results(tmp_path):
    run_toy(tmp_path / "serial")
    run_toy(tmp_path / "parallel", "--workers", 2, "--backend", "accelerate")
    assert scores(tmp_path / "serial") == scores(tmp_path / "parallel")


def test_a_failed_run_is_shown_and_spares_the_others(tmp_path, capsys):
    assert run_toy(tmp_path, "--set", "failing_seed=1") == 1
    assert {(row["seed"], row["status"]) for row in results(tmp_path)} == {
        *(("0", "done"), ("1", "failed"), ("2", "done"))
    }
    assert "told to fail" in (tmp_path / "report.html").read_text()
    assert "(+1 failed)" in capsys.readouterr().out
    run_toy(tmp_path, "--set", "failing_seed=1")
    assert "6 runs, 4 already done" in capsys.readouterr().err


def test_a_dead_worker_fails_only_its_run(tmp_path, capsys):
    options = ("--workers", 2, "--methods", "descent", "--backend", "accelerate")
    assert run_toy(tmp_path, *options, "--set", "crashing_seed=0") == 1
    assert {row["seed"] for row in results(tmp_path) if row["status"] == "done"} == {"1", "2"}
    assert "exit code 3" in capsys.readouterr().out


def test_ctrl_c_and_a_repeat_give_the_uninterrupted_result(tmp_path, monkeypatch):
    run_toy(tmp_path / "whole")
    build = toy.Descent.learner
    with monkeypatch.context() as patch:
        patch.setattr(toy.Descent, "learner", lambda *arguments: interrupt(build(*arguments), 15))
        assert run_toy(tmp_path / "stopped") == 130
    assert run_toy(tmp_path / "stopped") == 0
    assert scores(tmp_path / "stopped") == scores(tmp_path / "whole")


def test_flags_beat_set_which_beats_the_config_file(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("LR: 1e-2\nslope: 7\nsteps: 3\nseeds: 1\nmethods: [descent]\n")
    run_toy(tmp_path, "--config", config, "--set", "slope=8", "--steps", 4, "--first-seed", 9)
    (stored,) = (folder.config() for folder in Store(tmp_path).folders())
    assert (stored["method_settings"]["lr"], stored["task_settings"]["slope"]) == (0.01, 8)
    assert (stored["budget"], stored["seed"]) == (4, 9)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [((), {"slope=1": 1, "slope=5": 5}), (("--set", "slope=3"), {"slope=3": 3})],
)
def test_variants_are_named_for_the_values_that_they_run_with(tmp_path, arguments, expected):
    run_toy(tmp_path, "--experiment", "slopes", "--seeds", 1, *arguments)
    configs = [folder.config() for folder in Store(tmp_path).folders()]
    assert {config["variant"]: config["task_settings"]["slope"] for config in configs} == expected


def test_dry_run_writes_nothing(tmp_path, capsys):
    assert run_toy(tmp_path / "out", "--dry-run") == 0
    assert capsys.readouterr().out.count("to do") == 6
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_refused(tmp_path, capsys):
    with Store(tmp_path).locked():
        assert run_toy(tmp_path) == 2
    assert "another command is using" in capsys.readouterr().err


def test_the_report_needs_only_the_folder(tmp_path):
    run_toy(tmp_path)
    files = [tmp_path / "results.csv", tmp_path / "report.html"]
    before = [path.read_bytes() for path in files]
    for path in files:
        path.unlink()
    assert main(["report", str(tmp_path)]) == 0
    assert [path.read_bytes() for path in files] == before

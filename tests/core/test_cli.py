import subprocess
import sys

import pytest

from support import ROOT, run
from transferbench import main

BAD_INPUT = {
    "--suite rll": "Did you mean 'rl'?",
    "--suite rl --experiment ode1d": "Did you mean 'ode-1d'?",
    "--suite rl --methods concat,adaptor": "Did you mean 'adapter'?",
    "--suite metarl --methods RL2": "Did you mean 'rl2'?",
    "--suite rl --preset quik": "Did you mean 'quick'?",
    "--suite rl --backend fabrik": "Did you mean 'fabric'?",
    "--suite rl --precision fp16": "unknown precision 'fp16'",
    "--suite rl --sedes 3": "Did you mean '--seeds'?",
    "--suite rl --set batch_sise=3": "Did you mean 'batch_size'?",
    "--suite rl --set batch_size": "--set takes key=value",
    "--suite rl --set batch_size=0": "batch_size must be at least 1",
    "--suite rl --set batch_size=1.5": "batch_size must be a whole number",
    "--suite rl --set gamma=2": "gamma must be at most 1",
    "--suite rl --set actor_lr=.nan": "actor_lr must be",
    "--suite rl --methods concat --set skip=false": "belongs to adapter",
    "--suite rl --set divisor=0": "divisor must be 1 non-zero",
    "--suite rl --set train_contexts=[]": "train_contexts is empty",
    "--suite rl --set train_contexts=[[1,2]]": "train_contexts needs a value for each of (c0)",
    "--suite rl --set train_contexts=[.inf]": "train_contexts must be finite",
    "--suite rl --experiment ant --set train_contexts=-5": "density must be finite and above 0",
    "--suite rl --methods flap --set train_ranges=[[1,5]]": "needs a list of train_contexts",
    "--suite metarl --set minibatches=9": "must be at most trials",
    "--suite metarl --set allocation=1,2,3": "add up to hidden_size",
    "--suite rl --seeds 0": "seeds must be at least 1",
    "--suite rl --steps -5": "steps must be at least 1",
    "--suite rl --workers many": "workers must be a whole number",
    "--suite rl --device cuda:63": "device 'cuda:63' is not there",
    "--suite rl --device gpu": "unknown device 'gpu'",
    "--suite rl --config missing.yaml": "cannot read --config",
    "--suite nlp --data-dir no/such/folder": "is not a folder",
    "--suite all --methods ppo": "belong to one suite",
    "--suite rl --out ~nobody/x": "home folder ~nobody",
    f"--suite rl --set actor_lr={'9' * 400}": "actor_lr",
    f"--suite rl --set hidden_sizes=[{'9' * 400}]": "hidden_sizes",
    f"--suite rl --seeds {'9' * 400}": "seeds is too large",
    f"--suite rl --set gamma={'[' * 3000}": "more than 16 levels",
    "--suite rl --grid gamma=0.9 --grid Gamma=0.8": "--grid gamma is given twice",
    "--suite rl --preset quick --steps 100": "still be in its warm-up",
    "--suite rl --preset paper --set width_scale=16 --set batch_size=65536": "GB of memory",
    "--suite rl --set adaptor.actor_lr=0.1": "the methods being run are",
    "--suite rl --set adapter.actor_rl=0.1": "Did you mean 'actor_lr'?",
    "--suite rl --set adapter.horizon=5": "which all methods share",
    "--seeds 1": "--suite is required",
}


@pytest.mark.parametrize(("arguments", "message"), BAD_INPUT.items(), ids=lambda text: text[:50])
def test_bad_input_gets_one_line_before_any_training(tmp_path, capsys, arguments, message):
    assert run(tmp_path / "out", *arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_a_config_file_cannot_run_code(tmp_path, capsys):
    config = tmp_path / "config.yaml"
    config.write_text(f"gamma: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    assert run(tmp_path, "--suite", "rl", "--config", config) == 2
    assert "not plain YAML" in capsys.readouterr().err
    assert not (tmp_path / "made").exists()


def test_a_file_cannot_be_the_out_folder(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert run(tmp_path / "file", "--suite", "rl") == 2
    assert "as a folder" in capsys.readouterr().err


def test_report_refuses_a_folder_without_runs(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "holds no runs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [([ROOT / "benchmarks/run.py", "--help"], "--suite"), (["-m", "transferbench", "list"], "rl2")],
)
def test_help_and_list_load_no_heavy_library(arguments, shown):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert shown in done.stdout
    assert "transferbench.registry" in imported
    assert not imported & {"torch", "transformers", "mujoco"}


def test_list_marks_the_experiments_that_have_no_published_rows(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    assert main(["list", "--suite", "rl"]) == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line.strip()}
    assert "(smoke only)" in lines["gymnasium"]
    assert "(smoke only)" not in lines["ode-1d"] + lines["adapter"]

import ast
import json
import runpy
import subprocess
import sys

import pytest

from rl_adapter.methods.plain import Concat
from support import ROOT, results, resumed_history, train
from transferbench import UsageError


def run_example(name, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_own_method_runs_in_worker_processes(tmp_path):
    run_example("own_method.py", tmp_path, "--preset", "smoke", "--workers", "2", "--out", "out")
    outcomes = {(row["method"], row["status"]) for row in results(tmp_path / "out")}
    assert outcomes == {("concat", "done"), ("film", "done")}


def test_own_model_learns(tmp_path):
    scores = ast.literal_eval(run_example("own_model.py", tmp_path))
    assert scores["source"]["error"] < 0.01 < scores["shifted"]["error"]


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("own_environment", {"unaware", "adapter"}),
        ("own_cell", {"rl2", "rl2-mgu"}),
        ("own_family", {"ppo", "rl2", "oracle"}),
        ("own_test_time", {"finetune", "consistency"}),
    ],
)
def test_the_other_examples_run_as_scripts(name, methods, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["", *["--preset", "smoke", "--workers", "1", "--out"], str(tmp_path)]
    )
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert {row["method"] for row in results(tmp_path) if row["split"] == "shifted"} == methods


def test_a_gymnasium_environment_resumes_exactly_and_is_checked(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "own_environment.py"))
    task = example["Pendulum"].from_values({**example["EXPERIMENT"].settings, "horizon": 7})
    method = Concat(width_scale=0.05, batch_size=8, warmup_steps=4)
    resumed = resumed_history(
        lambda trainer: method.learner(task, trainer, 20), 20, 10, tmp_path / "state"
    )
    assert resumed.records == train(method, task, 20, evaluations=2)[1].records
    type(task).observation_size = 4
    with pytest.raises(UsageError, match="observation_size is 4"):
        task.prepare()


def test_the_notebook_draws_the_published_curves(monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setenv("MPLBACKEND", "agg")
    notebook, names = json.loads((ROOT / "examples" / "results_to_plot.ipynb").read_text()), {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    curves = {line.get_label(): line.get_ydata() for line in names["axes"].lines}
    assert curves.keys() >= {"unaware", "concat", "adapter"}
    assert curves["adapter"][-1] > curves["adapter"][0]

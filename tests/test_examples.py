import ast
import subprocess
import sys

from support import ROOT, results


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

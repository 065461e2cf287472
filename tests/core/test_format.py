"""Folders as each format stored them. They must always open, and never change.

`tests/fixtures/format_N/SUITE/` holds finished runs and interrupted jobs. `SUITE.csv` beside it has
what that code gave for the same command when nothing interrupted it.
"""

import csv
import shutil
from pathlib import Path

import pytest

from support import FIXTURES, results, run
from transferbench import Trainer, load_checkpoint, load_run, main

STORED = Path(__file__).parent / "format_1"
# The command, the runs that are done, and the checkpoints to go on from. In format 1's rl and nlp,
# the last method has not been started, and shares the model of the first.
SWEEPS = {
    (1, "rl"): ("--seeds 2 --methods adapter,concat,adapter-memory", "6 runs, 2 already", 1),
    (1, "metarl"): ("--seeds 1 --methods ppo,rl2-stacked", "2 runs, 1 already", 1),
    (1, "nlp"): (
        "--seeds 1 --steps 4 --set batch_size=8 --methods finetune,aligned,joint,joint-ttt,ttt",
        "5 runs, 2 already",
        3,
    ),
    (2, "rl"): ("--seeds 1 --methods adapter,concat", "2 runs, 1 already", 1),
}


def test_a_version_1_folder_opens_whole(tmp_path):
    shutil.copytree(STORED / "rl", tmp_path / "rl")
    assert main(["report", str(tmp_path)]) == 0
    assert results(tmp_path) == results(STORED)
    assert "contexts marked" in (tmp_path / "report.html").read_text()
    (checkpoint,) = tmp_path.rglob("checkpoint.safetensors")
    assert load_checkpoint(checkpoint)["actor"]["first.weight"].shape == (1, 1, 16)


def values(rows):
    key = ("method", "seed", "step", "split", "metric")
    untimed = (row for row in rows if not row["metric"].endswith("seconds"))
    return {tuple(row[name] for name in key): float(row["value"]) for row in untimed}


@pytest.mark.parametrize(("version", "suite"), SWEEPS)
def test_stored_runs_count_as_done_and_jobs_resume(version, suite, tmp_path, monkeypatch, capsys):
    arguments, done, checkpoints = SWEEPS[version, suite]
    stored = FIXTURES / f"format_{version}"
    out = shutil.copytree(stored / suite, tmp_path / "out")
    finished = [path.parent for path in out.rglob("status.json")]
    before = {path: path.read_bytes() for folder in finished for path in folder.iterdir()}
    fit, starts = Trainer.fit, []

    def noting_fit(trainer, learner, steps, checkpoint, **options):
        starts.append((checkpoint.name, checkpoint.exists()))
        return fit(trainer, learner, steps, checkpoint=checkpoint, **options)

    monkeypatch.setattr(Trainer, "fit", noting_fit)
    # The stored runs spell the model's path another way.
    model = ("--model", FIXTURES / "tiny_bert") if suite == "nlp" else ()
    assert run(out, "--suite", suite, "--precision", "fp32", *arguments.split(), *model) == 0
    assert done in capsys.readouterr().err
    assert sum(resumed for _, resumed in starts) == checkpoints
    assert ("training.safetensors", False) not in starts
    assert not (out / "jobs").exists()
    assert all(path.read_bytes() == content for path, content in before.items())
    with (stored / f"{suite}.csv").open(newline="") as file:
        expected = values(csv.DictReader(file))
    found = values(results(out))
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert len({row["model"] for row in results(out)}) == 1


@pytest.mark.parametrize("suite", ["rl", "metarl", "nlp"])
def test_a_version_1_model_loads_and_repeats_its_score(suite, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    folder = min((FIXTURES / "format_1" / suite).rglob("status.json")).parent
    method = folder.parent.name.rpartition("-")[0]
    with (FIXTURES / "format_1" / f"{suite}.csv").open(newline="") as file:
        rows = [
            row for row in csv.DictReader(file) if (row["method"], row["seed"]) == (method, "0")
        ]
    stored = {row["metric"]: float(row["value"]) for row in rows if row["split"] == "shifted"}
    (scores,) = load_run(folder).evaluate()
    metric = next(iter(stored))
    assert scores["shifted"][metric] == pytest.approx(stored[metric], rel=1e-3, abs=1e-3)

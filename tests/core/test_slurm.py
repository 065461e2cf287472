"""Against a real Slurm. `.ci/with-slurm` starts one, and names the partition to submit to."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import toy
from support import ROOT, results, scores, wait_until
from toy import run_toy
from transferbench import load_checkpoint
from transferbench.execution import slurm
from transferbench.training.trainer import pause

PARTITION = os.environ.get("TRANSFERBENCH_TEST_PARTITION")
SLURM = ("--launcher", "slurm", "--set", f"slurm_partition={PARTITION}")
OPTIONS = ("--methods", "descent", "--backend", "accelerate", "--seeds", 2)
needs_slurm = pytest.mark.skipif(not PARTITION, reason="needs TRANSFERBENCH_TEST_PARTITION")


@pytest.fixture(autouse=True)
def toy_on_the_nodes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))


@needs_slurm
def test_an_array_matches_local_runs_and_reports_its_dead(tmp_path, capsys):
    options = (*OPTIONS, "--set", "crashing_seed=1")
    sizes = ("--set", "slurm_memory_gb=1.5", "--set", "slurm_minutes=30", "--workers", 2)
    sizes += ("--set", "slurm_account=lab", "--set", "slurm_qos=normal")
    out = tmp_path / "on the 'cluster' $HOME"
    assert run_toy(out, *options, *SLURM, *sizes) == 1
    assert "ended without a result" in capsys.readouterr().out
    script = next((out / "slurm").glob("*.sh")).read_text()
    assert all(option in script for option in ("--array=0-1%2", "--mem=1536M", "--time=30"))
    assert all(option in script for option in ("--account=lab", "--qos=normal"))
    assert run_toy(tmp_path / "local", *options, "--seeds", 1) == 0
    assert scores(tmp_path / "local").items() <= scores(out).items()


@needs_slurm
def test_a_pre_empted_job_saves_is_requeued_and_loses_nothing(tmp_path):
    out, options = tmp_path / "cluster", (*OPTIONS, "--seeds", 1)
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(run_toy, out, *options, *SLURM, "--set", "update_seconds=0.25")
        wait_until(lambda: list(out.glob("toy/*/*/*/metrics.jsonl")) or sweep.done())
        (log,) = out.glob("slurm/*_log.out")
        subprocess.run(["scancel", "--signal=USR2", log.name.split("_")[0]], check=True)
        (saved,) = wait_until(lambda: list(out.glob("jobs/*/*/training.safetensors")))
        assert 0 < load_checkpoint(saved)["history"]["step"] < 20
        assert sweep.result() == 0
    assert "Requeued job" in log.read_text()
    run_toy(tmp_path / "local", *options)
    assert scores(out) == scores(tmp_path / "local")
    assert len(results(out)) == len(results(tmp_path / "local"))


@needs_slurm
def test_slurms_refusal_is_passed_on(tmp_path, capsys):
    assert run_toy(tmp_path, *SLURM, "--set", "slurm_partition=nowhere") == 2
    assert "invalid partition" in capsys.readouterr().err.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--set", "slurm_partition=a\nb"), "no partition's name"),
        (("--set", "slurm_account=a\nb"), "no account's name"),
        (("--set", "slurm_gres=gpu:a100:1"), "also --set slurm_gpus=N"),
        (("--device", "cuda"), "slurm_gpus=N chooses the device"),
        ((), "sbatch is not on the PATH"),
    ],
)
def test_bad_requests_submit_nothing(tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.setenv("PATH", "")
    assert run_toy(tmp_path / "out", "--launcher", "slurm", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@needs_slurm
def test_a_repeat_waits_for_jobs_that_outlived_their_command(tmp_path, monkeypatch, capsys):
    options = (*OPTIONS, "--seeds", 1)
    with monkeypatch.context() as patch:
        clock = SimpleNamespace(monotonic=lambda: 0, sleep=sys.exit)
        patch.setattr("transferbench.execution.slurm.time", clock)
        with pytest.raises(SystemExit):
            run_toy(tmp_path, *options, *SLURM)
    assert run_toy(tmp_path, *options) == 0
    assert "1 runs, 1 already done" in capsys.readouterr().err


@needs_slurm
def test_tuning_on_slurm_chooses_as_it_does_locally(tmp_path):
    options = (*OPTIONS, "--seeds", 1, "--trials", 2)
    assert run_toy(tmp_path / "cluster", *options, *SLURM, command="tune") == 0
    assert run_toy(tmp_path / "local", *options, command="tune") == 0
    assert list(tmp_path.glob("cluster/trials/slurm/*.sh"))
    for name in ("best.yaml", "trials.csv"):
        assert (tmp_path / "cluster" / name).read_text() == (tmp_path / "local" / name).read_text()


@pytest.fixture
def stand_in(monkeypatch):
    """A queue in this process. Each look at it lets one job run."""
    queue, sizes = [], []

    def submit_array(executor, tasks):
        queue.extend(tasks)
        sizes.append(len(queue))
        return [SimpleNamespace(job_id="1", paths=SimpleNamespace(stdout="log")) for _ in tasks]

    def squeue(command, **options):
        if queue:
            queue.pop(0)()
        return SimpleNamespace(returncode=0, stdout="1\n" * len(queue), stderr="")

    monkeypatch.setattr("submitit.SlurmExecutor.submit_array", submit_array)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(slurm, "subprocess", SimpleNamespace(run=squeue))
    monkeypatch.setattr(slurm, "_POLL_SECONDS", (0, 0))
    numbers = (signal.SIGUSR2, signal.SIGALRM)
    handlers = list(map(signal.getsignal, numbers))
    yield sizes
    list(map(signal.signal, numbers, handlers))
    pause.clear()


def test_the_queue_never_holds_more_than_the_sites_limit(tmp_path, stand_in):
    options = ("--launcher", "slurm", "--set", "slurm_max_jobs=4", "--seeds", 9, "--steps", 1)
    assert run_toy(tmp_path, *OPTIONS, *options) == 0
    assert stand_in == [4, 4, 4, 3]


def test_an_evaluation_that_outlasts_the_warning_is_still_requeued(tmp_path, stand_in, monkeypatch):
    def endless_evaluation(learner):
        signal.raise_signal(signal.SIGUSR2)
        time.sleep(60)

    requeued = []
    signal.signal(signal.SIGUSR2, lambda *_: requeued.append(True))
    monkeypatch.setattr(slurm, "_GRACE_SECONDS", 1)
    monkeypatch.setattr(toy.LineLearner, "evaluate", endless_evaluation)
    with pytest.raises(SystemExit):
        run_toy(tmp_path, *OPTIONS, "--launcher", "slurm", "--seeds", 1)
    assert requeued
    assert not list(tmp_path.rglob("status.json"))

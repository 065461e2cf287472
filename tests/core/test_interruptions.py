"""Real signals to real processes, and disks that fail."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

import toy
from support import ROOT, fit, interrupt, results, run, scores, trainer, wait_until
from toy import run_toy
from transferbench import load_checkpoint


def stop_midway(out, arguments, stop, checkpoint="training.safetensors"):
    """Run the command, and call `stop` on it once it has saved. Nothing of it may survive."""
    command = [sys.executable, ROOT / "tests" / "eager_saving.py", "run", "--preset", "smoke"]
    command += ["--device", "cpu", "--workers", 1, "--out", out, *arguments]
    with subprocess.Popen(list(map(str, command)), start_new_session=True) as process:
        try:
            wait_until(lambda: list(out.glob(f"jobs/*/*/{checkpoint}")) or process.poll())
            family = psutil.Process(process.pid).children(recursive=True)
            stop(process)
            process.wait(60)
        finally:
            process.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert list(out.glob("jobs/*/*/*.safetensors"))
    return process.returncode, family


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), 130),
        (subprocess.Popen.terminate, 143),
        (subprocess.Popen.kill, -signal.SIGKILL),
    ],
    ids=["ctrl-c", "sigterm", "kill"],
)
def test_workers_stop_with_their_parent_and_a_repeat_loses_nothing(tmp_path, stop, status):
    options = ("--backend", "accelerate", "--seeds", 2, "--methods", "descent")
    slow = ("--suite", "toy", *options, "--workers", 2, "--set", "update_seconds=0.3")
    ending, family = stop_midway(tmp_path / "stopped", slow, stop)
    assert (ending, len(family) >= 2) == (status, True)
    for name in ("stopped", "whole"):
        assert run_toy(tmp_path / name, *options) == 0
    assert scores(tmp_path / "stopped") == scores(tmp_path / "whole")
    assert len(results(tmp_path / "stopped")) == len(results(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("arguments", "checkpoint"),
    [
        (
            "--suite rl --experiment ant --methods adapter --seeds 2 --steps 300 "
            "--set warmup_steps=0",
            "training.previous.*",
        ),
        (
            "--suite metarl --experiment hopper-params --methods rl2-stacked --steps 3000",
            "training.previous.*",
        ),
        (
            "--suite nlp --methods joint-ttt --set reset=false --set weights=norms "
            "--set step_sizes=0.1",
            "[0-9a-f]*.previous.*",
        ),
    ],
    ids=["rl", "metarl", "nlp-test-stream"],
)
def test_every_suite_ends_exactly_as_if_it_had_not_been_killed(tmp_path, arguments, checkpoint):
    arguments = [*arguments.split(), "--backend", "accelerate", "--set", "evaluations=2"]
    stop_midway(tmp_path / "killed", arguments, subprocess.Popen.kill, checkpoint)
    for name in ("killed", "whole"):
        assert run(tmp_path / name, *arguments) == 0
    assert scores(tmp_path / "killed") == scores(tmp_path / "whole")
    assert len(results(tmp_path / "killed")) == len(results(tmp_path / "whole"))


def toy_fit(path, stop_at=None):
    fitter = trainer()
    learner = toy.Descent().learner(toy.Line(), fitter, 10)
    if stop_at:
        interrupt(learner, stop_at)
    return fit(fitter, learner, 10, checkpoint=path, checkpoint_seconds=0)


def test_a_truncated_checkpoint_gives_way_to_the_one_before(tmp_path, capsys):
    path = tmp_path / "state.safetensors"
    with pytest.raises(KeyboardInterrupt):
        toy_fit(path, stop_at=5)
    path.write_bytes(path.read_bytes()[:-10])
    assert toy_fit(path).records == toy_fit(None).records
    assert "state.safetensors is damaged" in capsys.readouterr().err


@contextmanager
def files_limited_to(size):
    """To the program, this is a disk that fills up in mid-write."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_the_last_good_checkpoint(tmp_path):
    path = tmp_path / "state.safetensors"
    with pytest.raises(KeyboardInterrupt):
        toy_fit(path, stop_at=5)
    with files_limited_to(1000), pytest.raises(OSError, match=r"cannot write .*state\.safet"):
        toy_fit(path)
    assert [load_checkpoint(path)["history"]["step"] for path in tmp_path.iterdir()] == [5]
    assert toy_fit(path).records == toy_fit(None).records


def test_a_full_disk_gets_one_line_and_spares_finished_runs(tmp_path, capsys):
    run_toy(tmp_path, "--seeds", 1)
    before = results(tmp_path)
    capsys.readouterr()
    with files_limited_to(100):
        assert run_toy(tmp_path) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: cannot write")
    assert results(tmp_path) == before
    assert run_toy(tmp_path) == 0

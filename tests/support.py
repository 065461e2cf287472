"""Helpers that the tests of several packages share."""

import csv
import time
from pathlib import Path

import pytest
import torch

from transferbench import Trainer, main

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def trainer(seeds=(0,), **options):
    return Trainer(seeds, **{"device": "cpu", "precision": "fp32", **options})


def fit(trainer, learner, steps, **options):
    return trainer.fit(learner, steps, **{"on_progress": lambda *_: None, **options})


def train(method, task, steps, seeds=(0,), evaluations=0, **options):
    """The learner and its history after training."""
    built = trainer(seeds, **options)
    learner = method.learner(task, built, steps)
    return learner, fit(built, learner, steps, evaluations=evaluations)


def interrupt(learner, at):
    """Make `learner` stop as on Ctrl-C when it is asked to go on from step `at` or later."""
    update = learner.update

    def stop_or_update(step):
        if step >= at:
            raise KeyboardInterrupt
        return update(step)

    learner.update = stop_or_update
    return learner


def resumed_history(build, steps, at, path, seeds=(0,), evaluations=2):
    """The history of `build(trainer)` when it is stopped once and rebuilt from its checkpoint."""
    options = {"checkpoint": path, "checkpoint_seconds": 0, "evaluations": evaluations}
    first = trainer(seeds)
    with pytest.raises(KeyboardInterrupt):
        fit(first, interrupt(build(first), at), steps, **options)
    assert path.exists()
    second = trainer(seeds)
    return fit(second, build(second), steps, **options)


def run(out, *arguments, plugins=(), command="run"):
    """`transferbench run` in this process. Later arguments replace the defaults."""
    defaults = ["--preset", "smoke", "--workers", "1", "--device", "cpu", "--out", str(out)]
    return main([command, *defaults, *map(str, arguments)], plugins)


def results(out):
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def scores(out):
    """Every value of `results.csv` that is not a time."""
    key = ("method", "variant", "seed", "step", "split", "metric")
    rows = (row for row in results(out) if not row["metric"].endswith("seconds"))
    return {tuple(row[name] for name in key): row["value"] for row in rows}


def parameter_count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def wait_until(condition, seconds=180):
    """Poll until `condition` returns something, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found

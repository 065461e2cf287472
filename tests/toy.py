"""A suite that fits a line, for testing the trainer and the runner in milliseconds."""

import os
import time
from dataclasses import dataclass

import torch

from support import run
from transferbench import (
    Experiment,
    Learner,
    Method,
    Preset,
    Range,
    Scale,
    Suite,
    Task,
    Update,
    setting,
)


@dataclass(frozen=True, kw_only=True)
class Line(Task):
    slope: float = 2.0


@dataclass(frozen=True, kw_only=True)
class Descent(Method):
    lr: float = setting(0.1, above=0, search=Range(1e-4, 0.5, log=True))
    failing_seed: int = -1
    crashing_seed: int = -1
    update_seconds: float = setting(0.0, affects_results=False)

    def learner(self, task, trainer, steps):
        if self.failing_seed in trainer.seeds:
            raise RuntimeError("this seed was told to fail")
        if self.crashing_seed in trainer.seeds:
            os._exit(3)
        return LineLearner(self, task, trainer)


@dataclass(frozen=True, kw_only=True)
class Crawl(Descent):
    lr: float = setting(0.001, above=0)


class LineLearner(Learner):
    """It draws from the trainer's generator and from torch's, as real learners do."""

    def __init__(self, method, task, trainer):
        self.method, self.task, self.trainer = method, task, trainer
        self.model = trainer.place(torch.nn.Linear(1, 1))
        sgd = torch.optim.SGD(self.model.parameters(), method.lr, momentum=0.5)
        self.optimizer = trainer.prepare(sgd)

    def update(self, step):
        time.sleep(self.method.update_seconds)
        x = self.trainer.tensor(self.trainer.rngs[0].normal(size=(8, 1)))
        with self.trainer.autocast():
            y = self.model(x)
        loss = (y - self.task.slope * x + 0.01 * torch.randn_like(x)).square().mean()
        self.trainer.optimize(loss, self.optimizer)
        return Update(metrics={"loss": loss})

    def evaluate(self):
        torch.rand(1)  # Evaluation that draws must not change what training draws.
        error = abs(self.model.weight.item() - self.task.slope)
        return [{"source": {"error": error}, "shifted": {"error": 2 * error}}]

    def outputs(self, index):
        return {"gpus": [{"visible": os.environ.get("CUDA_VISIBLE_DEVICES")}]}

    def parts(self):
        return {"model": self.model, "optimizer": self.optimizer}


def register(registry):
    suite = Suite(
        name="toy", summary="lines", step_unit="steps", metrics=("error",), default_experiment="fit"
    )
    registry.add_suite(suite)
    scale = Scale("error", 10, 0, "far off, and exact", margin=0.5)
    registry.add_task("toy", "line", Line, scales=[scale])
    registry.add_method("toy", "descent", Descent, mechanism="none")
    registry.add_method("toy", "crawl", Crawl, mechanism="gradients", needs="patience")
    presets = {
        "smoke": Preset(steps=20, seeds=3, evaluations=2, settings={"slope": 3}),
        "paper": Preset(steps=1000, seeds=5),
    }
    common = {"summary": "Fit a line.", "task": "line", "methods": ("descent", "crawl")}
    registry.add_experiment("toy", Experiment(name="fit", presets=presets, **common))
    slopes = {f"slope={slope}": {"slope": slope} for slope in (1, 5)}
    registry.add_experiment(
        "toy", Experiment(name="slopes", presets=presets, variants=slopes, **common)
    )


def run_toy(out, *arguments, command="run"):
    return run(out, "--suite", "toy", *arguments, plugins=[register], command=command)

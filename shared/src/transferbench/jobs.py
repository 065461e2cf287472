"""A job is one training, and the runs that come out of it: several seeds, or several methods."""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from transferbench.checkpoint import save_checkpoint
from transferbench.files import write_jsonl
from transferbench.history import TRAINING_SPLIT, History, as_records
from transferbench.interfaces import Learner
from transferbench.plan import Recipe, Run
from transferbench.store import TEST_PHASE, Store
from transferbench.trainer import Trainer

OnProgress = Callable[[str, int, int], None]
"""Told a phase's label, the steps that it has done, and the steps that it has in all."""


@dataclass(frozen=True)
class Job:
    """Trains `seeds` side by side for the sake of `runs`, which are those not yet done."""

    store: Store
    seeds: tuple[int, ...]
    runs: tuple[Run, ...]
    threads: int

    @property
    def recipes(self) -> list[Recipe]:
        return list(dict.fromkeys(run.recipe for run in self.runs))

    @property
    def label(self) -> str:
        return self._label(self.recipes)

    def execute(self, on_progress: OnProgress) -> None:
        torch.set_num_threads(self.threads)
        first = self.recipes[0]
        trainer = self._trainer()
        learner = first.method.training().learner(first.task, trainer, first.steps)
        history = trainer.fit(
            learner,
            first.steps,
            evaluations=first.evaluations,
            checkpoint=self._folder / "training.safetensors",
            on_progress=partial(on_progress, self.label),
            on_evaluation=self._log,
        )
        for recipe in self.recipes:
            self._test(recipe, learner, history, on_progress)
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.store.job_folder(self.runs[0].recipe.training_id, self.seeds)

    def _label(self, recipes: list[Recipe]) -> str:
        names = ", ".join(recipe.name for recipe in recipes)
        seeds = f"seed {self.seeds[0]}"
        if len(self.seeds) > 1:
            seeds = f"seeds {self.seeds[0]}-{self.seeds[-1]}"
        return f"{recipes[0].labels['experiment']} {names} ({seeds})"

    def _trainer(self) -> Trainer:
        first = self.runs[0].recipe
        return Trainer(
            self.seeds, device=first.device, precision=first.precision, backend=first.backend
        )

    def _log(self, history: History) -> None:
        for run in self.runs:
            self.store.folder(run).write_records(history.records[self.seeds.index(run.seed)])

    def _test(
        self, recipe: Recipe, trained: Learner, history: History, on_progress: OnProgress
    ) -> None:
        """Run the recipe's test phase, if it has one, and complete the folders of its runs."""
        trainer = self._trainer()
        phase = None if all(history.failures) else recipe.method.test_phase(trained, trainer)
        tested, adapted = trained, None
        if phase:
            tested, steps = phase
            adapted = trainer.fit(
                tested,
                steps,
                evaluations=0,
                checkpoint=self._folder / f"{recipe.config_id}.safetensors",
                on_progress=partial(on_progress, f"{self._label([recipe])} at test time"),
            )
        for run in self.runs:
            if run.recipe is not recipe:
                continue
            index, folder = self.seeds.index(run.seed), self.store.folder(run)
            error = history.failures[index] or (adapted.failures[index] if adapted else None)
            if not error:
                diagnostics = as_records(history.step, tested.diagnostics(index))
                folder.write_records([*_final_records(index, history, adapted), *diagnostics])
                for name, rows in tested.outputs(index).items():
                    write_jsonl(folder.output(name), rows)
                state = {TEST_PHASE: tested.model_state(index)} if phase else {}
                save_checkpoint(folder.checkpoint, {**trained.model_state(index), **state})
            folder.finish(error)


def _final_records(index: int, history: History, adapted: History | None) -> list[dict[str, Any]]:
    records, test_seconds = history.records[index], history.test_seconds
    if adapted:
        # The scores logged during training are the unadapted model's, not this method's.
        records = [record for record in records if record["split"] == TRAINING_SPLIT]
        records += as_records(history.step, adapted.final_scores(index))
        test_seconds = adapted.train_seconds + adapted.test_seconds
    seeds = len(history.records)
    cost = {
        "updates": history.updates,
        "env_steps": history.env_steps,
        "train_seconds": history.train_seconds / seeds,
        "test_seconds": test_seconds / seeds,
    }
    return [*records, *as_records(history.step, {"all": cost})]


def make_jobs(runs: list[Run], store: Store, workers: int, cores: int) -> list[Job]:
    """Jobs for those of `runs` that are not done.

    Stacks and thread counts are worked out from all the runs, done or not, so that repeating a
    command repeats its arithmetic.
    """
    trainings: dict[str, dict[int, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        trainings[run.recipe.training_id][run.seed].append(run)
    fewest_stacks = math.ceil(workers / len(trainings))
    busy = min(workers, sum(map(len, trainings.values())))
    jobs = []
    for training_id, by_seed in trainings.items():
        recipe = next(iter(by_seed.values()))[0].recipe
        threads = max(1, cores // busy) if recipe.method.is_heavy(recipe.task) else 1
        pending = {
            seed: left
            for seed, own in by_seed.items()
            if (left := [run for run in own if not store.folder(run).is_done()])
        }
        count = max(fewest_stacks, math.ceil(len(by_seed) / recipe.method.most_stacked_seeds))
        stacks = [(seeds, True) for seeds in store.interrupted_stacks(training_id)]
        stacks += [(tuple(part.tolist()), False) for part in np.array_split(list(by_seed), count)]
        for seeds, fixed in stacks:
            wanted = tuple(seed for seed in seeds if seed in pending)
            if wanted:
                own_runs = tuple(run for seed in wanted for run in pending.pop(seed))
                jobs.append(Job(store, seeds if fixed else wanted, own_runs, threads))
    # Experiments list their plain baseline first. Starting from the other end puts the slow jobs
    # first, and leaves the quick ones to fill the gaps.
    order = {training_id: place for place, training_id in enumerate(trainings)}
    return sorted(jobs, key=lambda job: -order[job.runs[0].recipe.training_id])

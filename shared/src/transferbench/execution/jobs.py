"""A job is one training, and the runs that come out of it: several seeds, or several methods."""

import math
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from transferbench.errors import DamagedFileError, UsageError
from transferbench.execution.mirrors import mirror
from transferbench.execution.processes import team
from transferbench.interfaces import Learner
from transferbench.planning.recipes import Recipe, Run
from transferbench.storage.checkpoint import load_checkpoint, save_checkpoint
from transferbench.storage.files import write_jsonl
from transferbench.storage.provenance import provenance
from transferbench.storage.store import TEST_PHASE, RunFolder, Store, without_test_phase
from transferbench.training.hardware import physics_on
from transferbench.training.history import TRAINING_SPLIT, History, as_records
from transferbench.training.trainer import Trainer

OnProgress = Callable[[str, int, int], None]
"""Told a phase's label, the steps that it has done, and the steps that it has in all."""


@dataclass(frozen=True)
class Job:
    """Trains `seeds` side by side for the sake of `runs`, which are those not yet done.

    With a `donor`, the one seed's model is loaded from that finished run, and trained only for as
    much of the budget as that run has not spent. `cores` is the job's share of the machine, all of
    which physics may use. Torch uses `threads` of them.
    """

    store: Store
    seeds: tuple[int, ...]
    runs: tuple[Run, ...]
    threads: int
    mirrors: tuple[str, ...] = ()
    donor: RunFolder | None = None
    cores: int = 1

    @property
    def recipes(self) -> list[Recipe]:
        return list(dict.fromkeys(run.recipe for run in self.runs))

    @property
    def label(self) -> str:
        return self._label(self.recipes)

    def remaining(self) -> "Job":
        left = (run for run in self.runs if not self.store.folder(run).is_done())
        return replace(self, runs=tuple(left))

    def start(self, device: str) -> None:
        """Open the runs' folders, with a record of this machine and its `device`."""
        details = {"threads": self.threads, "stacked_seeds": self.seeds}
        for run in self.runs:
            self.store.folder(run).start(run, {**provenance(device), **details})

    def attempt(self, on_progress: OnProgress) -> str | None:
        """Train and test, and return what went wrong, if anything did."""
        first = self.recipes[0]
        try:
            size = 1 if self.donor else first.processes
            with physics_on(self.cores):
                with team(size, first.device != "cpu", partial(self._train, _silence)):
                    learner, history = self._train(on_progress)
                for recipe in self.recipes:
                    self._test(recipe, learner, history, on_progress)
        except (UsageError, OSError) as error:
            return str(error)
        except Exception:
            return traceback.format_exc()
        shutil.rmtree(self._folder, ignore_errors=True)
        return None

    def close(self, error: str | None) -> None:
        """Mark the runs that have not ended as failed."""
        for folder in map(self.store.folder, self.runs):
            if not folder.status():
                folder.finish(error or "the job ended without a result")

    def _train(self, on_progress: OnProgress) -> tuple[Learner, History]:
        torch.set_num_threads(self.threads)
        first = self.recipes[0]
        trainer = self._trainer()
        start = History.of_finished_run(self.donor.records()) if self.donor else None
        if start and start.step < first.steps:  # Or it would draw again what its parent drew.
            trainer.rngs = trainer.new_rngs(f"training from step {start.step}")
        learner = first.method.training().learner(first.task, trainer, first.steps)
        if self.donor and start:
            state = without_test_phase(load_checkpoint(self.donor.checkpoint))
            if start.step >= first.steps:
                learner.load_model_state(state)
                started = time.perf_counter()
                start.add_evaluation(learner.evaluate(), time.perf_counter() - started)
                return learner, start
            learner.continue_from(state, start.step)
        history = _fit(
            trainer,
            learner,
            first.steps,
            evaluations=first.evaluations,
            checkpoint=self._folder / "training.safetensors",
            on_progress=partial(on_progress, self.label),
            on_evaluation=self._log,
            start=start,
        )
        return learner, history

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
            folder = self.store.folder(run)
            folder.write_records(history.records[self.seeds.index(run.seed)])
            mirror(self.mirrors, folder, finished=False)

    def _test(
        self, recipe: Recipe, trained: Learner, history: History, on_progress: OnProgress
    ) -> None:
        """Run the recipe's test phase, if it has one, and complete the folders of its runs."""
        trainer = self._trainer()
        phase = None if all(history.failures) else recipe.method.test_phase(trained, trainer)
        tested, adapted = trained, None
        if phase:
            tested, steps = phase
            adapted = _fit(
                trainer,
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
                found = as_records(history.step, tested.diagnostics(index))
                diagnostics = [record for record in found if math.isfinite(record["value"])]
                folder.write_records([*_final_records(index, history, adapted), *diagnostics])
                for name, rows in tested.outputs(index).items():
                    write_jsonl(folder.output(name), rows)
                state = {TEST_PHASE: tested.model_state(index)} if phase else {}
                save_checkpoint(folder.checkpoint, {**trained.model_state(index), **state})
            folder.finish(error)
            mirror(self.mirrors, folder, finished=True)


def _fit(
    trainer: Trainer, learner: Learner, steps: int, checkpoint: Path, **options: Any
) -> History:
    """`Trainer.fit`, starting afresh if no checkpoint of the job can be read."""
    try:
        return trainer.fit(learner, steps, checkpoint=checkpoint, **options)
    except DamagedFileError as error:
        print(f"warning: {error.damage} Starting that job again.", file=sys.stderr)
        checkpoint.unlink(missing_ok=True)
        return trainer.fit(learner, steps, checkpoint=checkpoint, **options)


def _silence(label: str, step: int, steps: int) -> None:
    """Only a team's leader shows progress."""


def _final_records(index: int, history: History, adapted: History | None) -> list[dict[str, Any]]:
    records, test_seconds = history.records[index], history.test_seconds
    extra = {}
    if adapted:
        extra = {"test_env_steps": adapted.env_steps} if adapted.env_steps else {}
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
    if math.isfinite(history.train_core_seconds):
        cost["train_core_seconds"] = history.train_core_seconds / seeds
    return [*records, *as_records(history.step, {"all": cost | extra})]

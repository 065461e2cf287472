"""The output folder: one folder for each run, and checkpoints for jobs under way.

docs/results.md describes the layout. A run has ended once its `status.json` exists.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from transferbench.errors import DamagedFileError, UsageError
from transferbench.storage.files import read_jsonl, write_json, write_jsonl
from transferbench.storage.integrity import check_run, checksums, read_run_file

if TYPE_CHECKING:
    from transferbench.planning.recipes import Run

DONE, FAILED = "done", "failed"
TEST_PHASE = "test_phase"
"""The key under which a run's checkpoint keeps what its test phase chose."""
_RUN_KEY = ("suite", "experiment", "preset", "method", "variant", "config_id", "seed")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    def output(self, name: str) -> Path:
        return self.path / f"{name}.jsonl"

    def start(self, run: "Run", provenance: dict[str, Any]) -> None:
        recipe = run.recipe
        self.reopen()
        config = {
            **recipe.labels,
            "budget": recipe.steps,
            "config_id": recipe.config_id,
            "training_id": recipe.training_id,
            "seed": run.seed,
            "evaluations": recipe.evaluations,
            "device": recipe.device,
            "precision": recipe.precision,
            "backend": recipe.backend,
            "processes": recipe.processes,
            "versions": recipe.identity.versions,
            **({"parent": recipe.parent_id} if recipe.parent_id else {}),
            "task_settings": recipe.task.values(),
            "method_settings": recipe.method.values(),
            "report": {
                "summary": recipe.summary,
                "position": recipe.position,
                "step_unit": recipe.suite.step_unit,
                "metrics": recipe.suite.metrics,
                "gathered": recipe.suite.gathered,
                "departures": recipe.departures,
            },
        }
        write_json(self.path / "provenance.json", {**provenance, "data": recipe.fingerprints})
        write_json(self.path / "config.json", config)

    def reopen(self) -> None:
        """Make it a run that has not ended."""
        (self.path / "status.json").unlink(missing_ok=True)

    def write_records(self, records: list[dict[str, Any]]) -> None:
        write_jsonl(self.output("metrics"), records)

    def finish(self, error: str | None = None) -> None:
        ending = {"status": FAILED if error else DONE, "error": error}
        write_json(self.path / "status.json", {**ending, "checksums": checksums(self.path)})

    def status(self) -> dict[str, Any]:
        """`{"status", "error"}`, or nothing for a run that has not ended."""
        if not (path := self.path / "status.json").exists():
            return {}
        stored = read_run_file(path)
        return {"status": stored["status"], "error": stored["error"]}

    def is_done(self) -> bool:
        return self.status().get("status") == DONE

    def verify(self) -> None:
        """Raise `DamagedFileError` if the run has ended, and is no longer as it was left."""
        if status := self.status():
            check_run(self.path, status["status"] == DONE)

    def config(self) -> dict[str, Any]:
        return read_run_file(self.path / "config.json")

    def provenance(self) -> dict[str, Any]:
        return read_run_file(self.path / "provenance.json")

    def records(self) -> list[dict[str, Any]]:
        path = self.output("metrics")
        return list(read_jsonl(path)) if path.exists() else []


@dataclass(frozen=True)
class Store:
    root: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other commands out of it."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot use {self.root} as a folder: {error.strerror}.") from None
        try:
            held = FileLock(self.root / ".lock").acquire(timeout=0)
        except Timeout:
            raise UsageError(
                f"another command is using {self.root}. Wait for it, or choose another --out."
            ) from None
        with held:
            yield

    def folder(self, run: "Run") -> RunFolder:
        labels = run.recipe.labels
        parts = (
            labels["suite"],
            f"{labels['experiment']}-{labels['preset']}",
            f"{run.recipe.name}-{run.recipe.config_id}",
            f"seed-{run.seed}",
        )
        return RunFolder(self.root.joinpath(*map(slug, parts)))

    def folders(self) -> list[RunFolder]:
        """Every run here, whichever command made it. A copy would count twice, and is refused."""
        folders = [
            RunFolder(path)
            for path in sorted(self.root.glob("*/*/*/seed-*"))
            if (path / "config.json").exists() or (path / "status.json").exists()
        ]
        originals: dict[tuple[Any, ...], RunFolder] = {}
        for folder in folders:
            try:
                config = folder.config()
            except DamagedFileError:
                continue  # `verify` reports it.
            original = originals.setdefault(tuple(config[name] for name in _RUN_KEY), folder)
            if original is not folder:
                raise UsageError(
                    f"{folder.path} and {original.path} hold the same run. "
                    f"Move the copy out of {self.root}."
                )
        return folders

    def finished_trainings(self) -> dict[tuple[str, int], list[RunFolder]]:
        """For each training and seed, the runs that have finished it."""
        found = defaultdict(list)
        for folder in self.folders():
            with suppress(DamagedFileError):
                if folder.is_done():
                    config = folder.config()
                    found[config.get("training_id", ""), config["seed"]].append(folder)
        return dict(found)

    @property
    def tuning_marker(self) -> Path:
        """Where this file exists, the runs are trials of `tune`, and nothing may report them."""
        return self.root / "tuning.json"

    def check_reportable(self) -> None:
        if self.tuning_marker.exists():
            raise UsageError(
                f"{self.root} holds the trials of `transferbench tune`, which are no results. "
                "Run the best.yaml that it wrote, in another folder."
            )

    @property
    def slurm_folder(self) -> Path:
        return self.root / "slurm"

    def job_folder(self, training_id: str, seeds: tuple[int, ...]) -> Path:
        return self.root / "jobs" / training_id / "_".join(map(str, seeds))

    def tidy(self) -> None:
        """Remove the folders of jobs that hold no checkpoint. No job may be running."""
        jobs = self.root / "jobs"
        for folder in (*jobs.glob("*/*"), *jobs.glob("*"), jobs):
            with suppress(OSError):
                folder.rmdir()

    def interrupted_stacks(self, training_id: str) -> list[tuple[int, ...]]:
        """The seeds of each job that has left a checkpoint of this training."""
        found = sorted((self.root / "jobs" / training_id).glob("*/training.*"))
        stacks = []
        for folder in dict.fromkeys(path.parent for path in found):
            if not re.fullmatch(r"[0-9]+(_[0-9]+)*", folder.name):
                raise UsageError(
                    f"{folder} looks like a copy of a job's folder, whose name lists its seeds. "
                    f"Move it out of {self.root / 'jobs'}."
                )
            stacks.append(tuple(map(int, folder.name.split("_"))))
        return stacks

    def rename_jobs(self, stored_id: str, training_id: str) -> None:
        """File under `training_id` the jobs that earlier code filed under `stored_id`."""
        for seeds in self.interrupted_stacks(stored_id):
            if not (target := self.job_folder(training_id, seeds)).exists():
                target.parent.mkdir(exist_ok=True)
                shutil.move(self.job_folder(stored_id, seeds), target)


def without_test_phase(state: dict[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in state.items() if key != TEST_PHASE}


def slug(name: str) -> str:
    """`name` as a safe part of a path."""
    return re.sub(r"[^\w=+-]+", "_", name)[-100:]

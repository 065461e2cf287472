"""The output folder: one folder for each run, and checkpoints for jobs under way.

docs/results.md describes the layout. A run has ended once its `status.json` exists.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from transferbench.errors import UsageError
from transferbench.storage.files import read_json, read_jsonl, write_json, write_jsonl

if TYPE_CHECKING:
    from transferbench.planning.recipes import Run

DONE, FAILED = "done", "failed"
TEST_PHASE = "test_phase"
"""The key under which a run's checkpoint keeps what its test phase chose."""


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
        (self.path / "status.json").unlink(missing_ok=True)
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
        write_json(self.path / "config.json", config)
        write_json(self.path / "provenance.json", {**provenance, "data": recipe.fingerprints})

    def write_records(self, records: list[dict[str, Any]]) -> None:
        write_jsonl(self.output("metrics"), records)

    def finish(self, error: str | None = None) -> None:
        write_json(self.path / "status.json", {"status": FAILED if error else DONE, "error": error})

    def status(self) -> dict[str, Any]:
        """`{"status", "error"}`, or nothing for a run that has not ended."""
        path = self.path / "status.json"
        return read_json(path) if path.exists() else {}

    def is_done(self) -> bool:
        return self.status().get("status") == DONE

    def config(self) -> dict[str, Any]:
        return read_json(self.path / "config.json")

    def provenance(self) -> dict[str, Any]:
        return read_json(self.path / "provenance.json")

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
        """Every run here, whichever command made it."""
        return [
            RunFolder(path.parent) for path in sorted(self.root.glob("*/*/*/seed-*/config.json"))
        ]

    def finished_trainings(self) -> dict[tuple[str, int], RunFolder]:
        """For each training and seed, a finished run that holds its model."""
        done = (folder for folder in self.folders() if folder.is_done())
        configs = ((own.config(), own) for own in done if own.checkpoint.exists())
        return {(config.get("training_id", ""), config["seed"]): own for config, own in configs}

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
        return list(dict.fromkeys(tuple(map(int, path.parent.name.split("_"))) for path in found))


def without_test_phase(state: dict[str, Any]) -> dict[str, Any]:
    return {key: own for key, own in state.items() if key != TEST_PHASE}


def slug(name: str) -> str:
    """`name` as a safe part of a path."""
    return re.sub(r"[^\w=+-]+", "_", name)[-100:]

"""Brings a finished run back to life from its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from transferbench.errors import UsageError
from transferbench.interfaces import Learner, Method, Task
from transferbench.registry import Plugin, discover
from transferbench.storage.checkpoint import load_checkpoint
from transferbench.storage.files import replacing, user_path
from transferbench.storage.store import RunFolder, without_test_phase
from transferbench.training.trainer import Trainer


class SavedRun(NamedTuple):
    task: Task
    method: Method
    trainer: Trainer
    steps: int
    state: dict[str, Any]

    def trained_learner(self) -> Learner:
        """As training left it, before any test phase."""
        learner = self.method.training().learner(self.task, self.trainer, self.steps)
        learner.load_model_state(without_test_phase(self.state))
        return learner


def finished_run(folder: Path | str) -> RunFolder:
    """The run in `folder`, which must be whole, done, and still have its model."""
    run = RunFolder(user_path(folder))
    run.verify()
    if not (run.path / "config.json").is_file():
        raise UsageError(f"{folder} is not a run. Give a folder called seed-N, from within --out.")
    if not run.is_done():
        raise UsageError(f"the run in {folder} has not finished. Repeat its command first.")
    if not run.checkpoint.exists():
        raise UsageError(f"{run.checkpoint} is missing. Delete {folder}, and repeat its command.")
    return run


def open_run(folder: Path | str, device: str, plugins: Iterable[Plugin]) -> SavedRun:
    run = finished_run(folder)
    config, registry = run.config(), discover(plugins)
    shelf = registry.shelf(registry.chosen_suites(config["suite"])[0].name)
    task = shelf.tasks[config["task"]].load().from_values(config["task_settings"])
    method = shelf.methods[config["method"]].load().from_values(config["method_settings"])
    trainer = Trainer([config["seed"]], device=device, precision=config["precision"])
    return SavedRun(task, method, trainer, config["budget"], load_checkpoint(run.checkpoint))


def load_run(folder: Path | str, device: str = "cpu", plugins: Iterable[Plugin] = ()) -> Learner:
    """The trained learner of the run in `folder`. Its `evaluate` repeats the run's scores,
    as they were before any test-time training."""
    return open_run(folder, device, plugins).trained_learner()


def render(folder: Path, out: Path, plugins: Iterable[Plugin]) -> None:
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"--out must end in .mp4, not {out.name!r}.")
    video = load_run(folder, plugins=plugins).video()

    import imageio.v2 as imageio

    with replacing(out) as scratch:
        options: Any = {"format": "ffmpeg", "fps": video.frames_per_second}
        with imageio.get_writer(scratch, **options) as writer:
            for frame in video.frames:
                writer.append_data(frame)

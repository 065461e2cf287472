"""Copies a run's records to TensorBoard or to Weights & Biases, through its backend's logger.

The run folder stays the source of truth. A copy is always made whole, so that a resumed run has
no doubled points, and a copy that fails costs only a warning.
"""

import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

from transferbench.errors import UsageError, unknown
from transferbench.storage.store import RunFolder

_PROJECT = "transferbench"

Logger = tuple[Callable[[dict[str, float], int], None], Callable[[], None]]
"""What logs values at a step, and what closes the log."""


def check_mirrors(names: Iterable[str]) -> None:
    for name in names:
        if name not in _LOGGERS:
            raise unknown("mirror", name, _LOGGERS)
        if not find_spec(name):
            raise UsageError(f"the mirror {name} is not installed: pip install {name}.")


def mirror(names: Iterable[str], folder: RunFolder, finished: bool) -> None:
    """TensorBoard's copy follows training. One upload cannot replace another, so W&B's waits."""
    for name in names:
        if finished or name == "tensorboard":
            try:
                _copy(_LOGGERS[name], folder)
            except Exception as error:
                print(f"warning: cannot mirror {folder.path} to {name}: {error}", file=sys.stderr)


def _copy(open_logger: Callable[[RunFolder, dict[str, Any]], Logger], folder: RunFolder) -> None:
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for record in folder.records():
        by_step[record["step"]][f"{record['split']}/{record['metric']}"] = record["value"]
    log, close = open_logger(folder, folder.config())
    try:
        for step, values in sorted(by_step.items()):
            log(values, step)
    finally:
        close()


def _tensorboard(folder: RunFolder, config: dict[str, Any]) -> Logger:
    shutil.rmtree(folder.path / "tensorboard", ignore_errors=True)
    if config["backend"] == "fabric":
        from lightning.fabric.loggers import TensorBoardLogger

        logger = TensorBoardLogger(folder.path, "tensorboard", version="")
        return logger.log_metrics, lambda: logger.finalize("success")

    from accelerate.tracking import TensorBoardTracker

    return _tracking(TensorBoardTracker("tensorboard", folder.path))


def _wandb(folder: RunFolder, config: dict[str, Any]) -> Logger:
    options = {
        "name": "/".join(folder.path.parts[-3:]),
        "group": "/".join(folder.path.parts[-3:-1]),
        "config": config,
    }
    if config["backend"] == "fabric":
        from wandb.integration.lightning.fabric import WandbLogger

        logger = WandbLogger(project=_PROJECT, save_dir=folder.path, **options)
        return logger.log_metrics, logger.experiment.finish

    from accelerate.tracking import WandBTracker

    return _tracking(WandBTracker(_PROJECT, dir=folder.path, **options))


def _tracking(tracker: Any) -> Logger:
    tracker.start()
    return tracker.log, tracker.finish


_LOGGERS = {"tensorboard": _tensorboard, "wandb": _wandb}

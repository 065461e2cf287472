"""A benchmark for methods that adapt to unseen conditions.

The names below and those of `transferbench.nn` and `transferbench.plots` are the public Python
interface. They load on first use, so that the command line starts without torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transferbench.api import run
    from transferbench.cli import main
    from transferbench.control.loaded import load_agent
    from transferbench.errors import UsageError
    from transferbench.interfaces import Learner, Method, Task, Update
    from transferbench.registry import Experiment, Preset, Registry, Scale, Suite
    from transferbench.report.sources import read_results
    from transferbench.settings import Range, setting
    from transferbench.storage.checkpoint import load_checkpoint
    from transferbench.storage.saved import load_run
    from transferbench.tracks import Headroom, Stage, Track
    from transferbench.training.trainer import Trainer

__all__ = [
    "Experiment",
    "Headroom",
    "Learner",
    "Method",
    "Preset",
    "Range",
    "Registry",
    "Scale",
    "Stage",
    "Suite",
    "Task",
    "Track",
    "Trainer",
    "Update",
    "UsageError",
    "load_agent",
    "load_checkpoint",
    "load_run",
    "main",
    "read_results",
    "run",
    "setting",
]

_HOMES = {
    "Experiment": "registry",
    "Headroom": "tracks",
    "Learner": "interfaces",
    "Method": "interfaces",
    "Preset": "registry",
    "Range": "settings",
    "Registry": "registry",
    "Scale": "registry",
    "Stage": "tracks",
    "Suite": "registry",
    "Task": "interfaces",
    "Track": "tracks",
    "Trainer": "training.trainer",
    "Update": "interfaces",
    "UsageError": "errors",
    "load_agent": "control.loaded",
    "load_checkpoint": "storage.checkpoint",
    "load_run": "storage.saved",
    "main": "cli",
    "read_results": "report.sources",
    "run": "api",
    "setting": "settings",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""A benchmark for methods that adapt to unseen conditions.

The names below and those of `transferbench.nn` are the public Python interface. They load on
first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transferbench.checkpoint import load_checkpoint
    from transferbench.cli import main
    from transferbench.errors import UsageError
    from transferbench.interfaces import Learner, Method, Task, Update
    from transferbench.registry import Experiment, Preset, Registry, Suite
    from transferbench.settings import setting
    from transferbench.trainer import Trainer

__all__ = [
    "Experiment",
    "Learner",
    "Method",
    "Preset",
    "Registry",
    "Suite",
    "Task",
    "Trainer",
    "Update",
    "UsageError",
    "load_checkpoint",
    "main",
    "setting",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        # The modules that import torch come last.
        for module_name in (
            "errors",
            "settings",
            "interfaces",
            "registry",
            "cli",
            "checkpoint",
            "trainer",
        ):
            module = import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

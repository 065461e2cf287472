"""The code and machine that produced a run."""

import json
import platform
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from transferbench.training.hardware import describe

_LIBRARIES = (
    "transferbench transferbench-core torch numpy scipy lightning accelerate gymnasium mujoco "
    "transformers datasets evaluate"
)


@cache
def provenance(device: str) -> dict[str, Any]:
    installed = {name: found for name in _LIBRARIES.split() for found in distributions(name=name)}
    origins = (
        installed[name].read_text("direct_url.json") for name in installed if "bench" in name
    )
    commits = (json.loads(text).get("vcs_info", {}).get("commit_id") for text in origins if text)
    return {
        "commit": _checkout_commit() or next(filter(None, commits), None),
        "python": platform.python_version(),
        "libraries": {name: found.version for name, found in installed.items()},
        "platform": platform.platform(),
        "hardware": describe(torch.device(device)),
    }


def _checkout_commit() -> str | None:
    """The commit of the clone that this file lies in, marked `-dirty` if that has changes."""
    source = Path(__file__).resolve().parents[2]
    root = source.parent.parent
    if source != root / "shared" / "src" or not (root / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    except OSError:
        return None

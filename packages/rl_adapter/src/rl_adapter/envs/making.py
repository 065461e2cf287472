"""`gymnasium.make`, for an id and arguments that come from a file and so must run no code.

Gymnasium imports the module in an id such as `my_module:MyEnv-v0`, and importing runs it. A file
that someone sent could name a script that came with it. So the user must allow it elsewhere.
"""

import os
import re
import sys
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from transferbench import UsageError
from transferbench.control.physics import log_mujoco_warnings
from transferbench.errors import unknown

ALLOWED_MODULES = "TRANSFERBENCH_ENV_MODULES"
_OUR_ENTRY_POINT = "transferbench.control:ControlEnv"


def make(env_id: str, kwargs: Mapping[str, Any]) -> gymnasium.Env:
    spec = _find(env_id)
    if spec.entry_point == _OUR_ENTRY_POINT:  # Its argument `task` would name a module to import.
        raise UsageError(f"{spec.id} is a task already. Run one of its experiments.")
    for value in kwargs.values():
        # Environments that wrap others take such ids as arguments.
        if isinstance(value, str) and (prefixed := re.match(r"([\w.]{2,}):\w", value)):
            _check_allowed(prefixed[1], value)
    log_mujoco_warnings()
    try:
        with warnings.catch_warnings(action="ignore"):  # Hundreds of copies would repeat them.
            return gymnasium.make(spec, **{"disable_env_checker": True, **kwargs})
    except Exception as error:
        cause = str(error).partition(" was raised from")[0].rstrip(".")
        raise UsageError(f"cannot make {env_id} with env_kwargs {dict(kwargs)}: {cause}.") from None


def _find(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        _check_allowed(module, env_id)
        try:
            import_module(module)
        except ImportError as error:
            raise UsageError(f"cannot import {module}, for {env_id}: {error}.") from None
    elif name.startswith("carl/"):
        _import_carl()
    if name not in gymnasium.registry:
        raise unknown("Gymnasium environment", name, gymnasium.registry)
    return gymnasium.registry[name]


def _check_allowed(module: str, text: str) -> None:
    allowed = os.environ.get(ALLOWED_MODULES, "").replace(",", " ").split()
    if module not in sys.modules and module not in allowed:
        raise UsageError(
            f"{text!r} would import the module {module!r}, and settings may not run code. If you "
            f"trust that module, name it in the environment variable {ALLOWED_MODULES}."
        )


def _import_carl() -> None:
    try:
        # It warns of each of its optional simulators that is missing, whatever the filters.
        with warnings.catch_warnings(record=True):
            import_module("carl.envs")
    except ImportError as error:
        raise UsageError(
            f"CARL is not installed ({error}). It pins an old Gymnasium that it does not need, so "
            "run: pip install configspace pygame-ce && pip install --no-deps carl-bench"
        ) from None

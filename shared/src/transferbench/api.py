"""`transferbench run` as a function."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
import torch

from transferbench.configs import setting_name
from transferbench.execution.sweep import sweep, sweep_track
from transferbench.planning.request import Request
from transferbench.registry import Plugin, discover
from transferbench.report.sources import as_frame


def run(
    suite: str | None = None,
    *,
    track: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    **options: Any,
) -> pandas.DataFrame:
    """Do what `transferbench run` does, and return the `results.csv` rows of the runs asked for.

    `options` are that command's flags and any settings, as in `preset="smoke", actor_lr=1e-3`.
    `settings` takes keys that are no Python names, such as `"adapter.actor_lr"`. Jobs run in this
    process unless `workers` is given, since a worker imports the calling script afresh, and cannot
    import a notebook at all. Bad input raises `UsageError`, and failed runs give a warning.
    """
    given = {"suite": suite, **(settings or {}), **options}
    values = {setting_name(key): _plain(value) for key, value in given.items()}
    # For an option `None` stands for its default, which must not hide the file's value.
    unset = {name for name in Request.option_names() if values.get(name) is None}
    request = Request.layered(
        _plain(config),
        {key: value for key, value in values.items() if key not in unset},
        {key: _plain(choices) for key, choices in (grid or {}).items()},
    )
    if request.launcher == "local" and request.workers is None:
        request = replace(request, workers=1)
    registry = discover(plugins)
    threads = torch.get_num_threads()
    try:
        if track is None:
            results = sweep(request, registry).results()
        else:
            results = sweep_track(registry.tracks[track], request, registry).results()
    finally:
        torch.set_num_threads(threads)
    if errors := [result.error for result in results if result.error]:
        warnings.warn(f"{len(errors)} of {len(results)} runs failed: {errors[0]}", stacklevel=2)
    return as_frame(results)


def _plain(value: Any) -> Any:
    """Paths, NumPy's values and sequences, as a configuration file would give them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(entry) for entry in value]
    return value

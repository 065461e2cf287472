"""What the user asked `transferbench run` for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from transferbench.configs import read_config
from transferbench.errors import UsageError
from transferbench.planning.grids import Grid, parse_grid
from transferbench.registry import ALL_SUITES, PresetName
from transferbench.settings import Settings, setting
from transferbench.storage.files import user_path

MOST_RUNS = 100_000
GRID_OPTIONS = {"steps": None, "precision": "auto"}
"""The options of the runner that a grid may vary, with their values when they are not given."""


@dataclass(frozen=True, kw_only=True)
class Tuning(Settings):
    """What `transferbench tune` takes beside the flags of `run`."""

    trials: int = setting(20, at_least=1, at_most=1000)


@dataclass(frozen=True, kw_only=True)
class Request(Settings):
    """One field for each flag. `None` leaves the choice to the suite or the preset."""

    suite: str = ""
    experiment: str | None = None
    preset: PresetName = "quick"
    methods: tuple[str, ...] | None = None
    seeds: int | None = setting(None, at_least=1, at_most=10_000)
    first_seed: int = setting(0, at_least=0, at_most=2**31)
    steps: int | None = setting(None, at_least=1, at_most=10**12)
    evaluations: int | None = setting(None, at_least=0, at_most=10_000)
    out: str | None = None
    data_dir: str | None = None
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    backend: Literal["fabric", "accelerate"] = "fabric"
    workers: int | None = setting(None, at_least=1, at_most=1024)
    processes: int = setting(1, at_least=1, at_most=64)
    memory_gb: float | None = setting(None, above=0, at_most=1e6)
    launcher: Literal["local", "slurm"] = "local"
    slurm_partition: str | None = None
    slurm_account: str | None = None
    slurm_qos: str | None = None
    slurm_gres: str | None = None
    slurm_max_jobs: int = setting(500, at_least=1)
    slurm_gpus: int = setting(0, at_least=0, at_most=64)
    slurm_cpus: int = setting(1, at_least=1, at_most=1024)
    slurm_memory_gb: float = setting(8.0, at_least=0.1)
    slurm_minutes: int = setting(240, at_least=5)
    mirrors: tuple[str, ...] = ()
    dry_run: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    grid: Grid = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.methods == ():
            raise UsageError("--methods needs at least one name.")
        if self.suite == ALL_SUITES and (self.experiment or self.methods):
            raise UsageError("--experiment and --methods belong to one suite, not to --suite all.")
        for key in self.grid:
            is_flag = key in GRID_OPTIONS and getattr(self, key) != GRID_OPTIONS[key]
            if key in self.overrides or is_flag:
                raise UsageError(f"{key} is both set and in the grid. Keep one of the two.")
            if key not in GRID_OPTIONS and key in self.option_names():
                raise UsageError(f"{key} is an option of the runner, and cannot be in a grid.")
        if self.launcher == "slurm":
            self._check_slurm()

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those of the options `names` that are not at their defaults."""
        defaults = self.defaults()
        return [name for name in names if getattr(self, name) != defaults[name]]

    def _check_slurm(self) -> None:
        # These go into a shell script, where a line break would begin a command.
        for kind in ("partition", "account", "qos", "gres"):
            if not re.fullmatch(r"[\w.,:@+-]*", name := getattr(self, f"slurm_{kind}") or ""):
                raise UsageError(f"slurm_{kind} is no {kind}'s name: {name!r}.")
        if "gpu" in (self.slurm_gres or "") and not self.slurm_gpus:
            raise UsageError("slurm_gres asks for a GPU. To use it, also --set slurm_gpus=N.")
        if self.device not in ("auto", "cuda" if self.slurm_gpus else "cpu"):
            raise UsageError("on Slurm, --set slurm_gpus=N chooses the device. Leave out --device.")
        if 0 < self.slurm_gpus < self.processes:
            raise UsageError(f"processes is {self.processes}, so slurm_gpus must be as many.")

    @classmethod
    def layered(
        cls, config: str | Path | None, values: Mapping[str, Any], grid: Mapping[str, Any]
    ) -> "Request":
        """The settings of the file `config`, under `values` and `grid`.

        The choice for a key, one value or several, replaces all that the file says about it, also
        for single methods. What the file says about methods that are not chosen is left out.
        """
        in_file = read_config(user_path(config)) if config else {}
        grid_in_file, grid = parse_grid(in_file.pop("grid", {})), parse_grid(grid)
        methods = cls.from_values({"methods": values.get("methods")}).methods

        def holds(key: str) -> bool:
            for_any_task = key.rpartition("/")[2]
            method, dot, name = for_any_task.rpartition(".")
            is_run = not (dot and methods) or method in map(str.lower, methods or ())
            return is_run and not {key, for_any_task, name} & {*values, *grid}

        kept = {key: value for key, value in in_file.items() if holds(key)}
        kept_grid = {key: value for key, value in grid_in_file.items() if holds(key)}
        return cls.parse({**kept, **values, "grid": kept_grid | grid})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Request":
        """Sort `values` into the runner's own options and settings for tasks and methods."""
        options = {name: values[name] for name in cls.option_names() if name in values}
        overrides = {name: value for name, value in values.items() if name not in options}
        grid = parse_grid(overrides.pop("grid", {}))
        return replace(cls.from_values(options), overrides=overrides, grid=grid)

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.setting_names() if name not in ("overrides", "grid")]

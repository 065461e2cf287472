"""What the user asked `transferbench run` for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from transferbench.errors import UsageError
from transferbench.registry import PresetName
from transferbench.settings import Settings, setting

MOST_RUNS = 100_000
ALL_SUITES = "all"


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
    launcher: Literal["local"] = "local"
    dry_run: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.methods == ():
            raise UsageError("--methods needs at least one name.")
        if self.suite == ALL_SUITES and (self.experiment or self.methods):
            raise UsageError("--experiment and --methods belong to one suite, not to --suite all.")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Request":
        """Sort `values` into the runner's own options and settings for tasks and methods."""
        options = {name: values[name] for name in cls.option_names() if name in values}
        overrides = {name: value for name, value in values.items() if name not in options}
        return replace(cls.from_values(options), overrides=overrides)

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.setting_names() if name != "overrides"]

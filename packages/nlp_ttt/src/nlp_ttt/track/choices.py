"""The rule that chooses a shift's settings from the other shifts' trials, and the file of them."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import yaml

from nlp_ttt.track.shifts import SHIFTS, experiment_name
from transferbench.errors import DamagedFileError
from transferbench.storage.files import FORMAT_VERSION, check_version, write_text

FILE_NAME = "selection.yaml"
PUBLISHED = Path(__file__).with_name(FILE_NAME)
_HEADING = """\
# Written by `transferbench select`. For each method and shift, `gains` are those of each candidate
# on that shift's development part. `chosen` has the best mean gain on the other corpora's shifts.
# `ceiling` is the best on the shift itself: it takes target labels, and no test part runs with it.
"""

Gains = Mapping[float, float]
"""On one development part, by candidate. The first candidate adapts nothing."""


class Selected(NamedTuple):
    """One method's `setting` on one shift."""

    setting: str
    chosen: float
    ceiling: float
    gains: dict[float, float]


Selection = dict[str, dict[str, Selected]]
"""By method, and then by shift."""


def selected(setting: str, gains: Mapping[str, Gains]) -> dict[str, Selected]:
    """Of equal candidates the first wins, so a method adapts only where that gained elsewhere."""

    def best(shifts: list[str], values: Gains) -> float:
        return max(values, key=lambda value: fmean([gains[s][value] for s in shifts] or [0]))

    def others(shift: str) -> list[str]:
        return [other for other in gains if SHIFTS[other].corpus != SHIFTS[shift].corpus]

    return {
        shift: Selected(setting, best(others(shift), tried), best([shift], tried), dict(tried))
        for shift, tried in gains.items()
    }


def chosen_settings(selection: Selection) -> dict[str, float]:
    """As a track takes them, under keys `EXPERIMENT/METHOD.KEY`."""
    return {
        f"{experiment_name(shift)}/{method}.{entry.setting}": entry.chosen
        for method, shifts in selection.items()
        for shift, entry in shifts.items()
    }


def read_selection(path: Path) -> Selection:
    """Empty if there is no such file."""
    if not path.exists():
        return {}
    try:
        content = yaml.safe_load(path.read_bytes())
        check_version(content.get("format_version"), path)
        return {
            method: {shift: Selected(**entry) for shift, entry in shifts.items()}
            for method, shifts in content["methods"].items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise DamagedFileError(f"{path} is damaged.", "Delete it, and select again.") from None


def write_selection(path: Path, selection: Selection) -> None:
    methods = {
        method: {shift: entry._asdict() for shift, entry in shifts.items()}
        for method, shifts in selection.items()
    }
    content = {"format_version": FORMAT_VERSION, "methods": methods}
    write_text(path, _HEADING + yaml.safe_dump(content, sort_keys=False, default_flow_style=None))

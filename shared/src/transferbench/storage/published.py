"""Where the published results lie."""

import csv
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_IN_WHEEL, _IN_CLONE = _PACKAGE / "published", _PACKAGE.parents[2] / "benchmarks" / "results"

PUBLISHED = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CLONE
"""It holds a folder for each suite."""


def published_experiments(suite: str) -> set[str]:
    """The experiments of `suite` that have rows."""
    if not (path := PUBLISHED / suite / "results.csv").is_file():
        return set()
    with path.open(encoding="utf-8", newline="") as file:
        return {row["experiment"] for row in csv.DictReader(file)}

"""Where the published results lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_IN_WHEEL, _IN_CLONE = _PACKAGE / "published", _PACKAGE.parents[2] / "benchmarks" / "results"

PUBLISHED = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CLONE
"""It holds a folder for each suite."""

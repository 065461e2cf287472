"""Mends the scores of format 1, which took Simpson's rule on unevenly spaced test contexts too.

On Ant's seven densities, that gave the first a negative weight.
"""

from typing import Any

import numpy as np

from transferbench import Registry
from transferbench.errors import DamagedFileError
from transferbench.storage.files import read_jsonl
from transferbench.storage.store import RunFolder

_AREA_SPLITS = ("all", "interpolation", "extrapolation")
_MEASURED = {"aer": "return", "distance": "distance"}


def rescored(
    folder: RunFolder, records: list[dict[str, Any]], registry: Registry
) -> list[dict[str, Any]]:
    """`contexts.jsonl` has the last evaluation, so other means over uneven axes are left out."""
    config = folder.config()
    gaps = map(np.diff, config["task_settings"].get("test_axes", ()))
    if all(np.allclose(gap, gap[:1], rtol=1e-3, atol=0) for gap in gaps):
        return records
    last, finals = max((row["step"] for row in records), default=0), _finals(folder, registry)
    mended = []
    for row in records:
        is_area = row["split"] in _AREA_SPLITS or row["split"].startswith("noise=")
        if not is_area or row["metric"] not in _MEASURED:
            mended.append(row)
        elif row["step"] == last and row["split"] in finals.get(row["metric"], ()):
            mended.append(row | {"value": finals[row["metric"]][row["split"]]})
    return mended


def _finals(folder: RunFolder, registry: Registry) -> dict[str, dict[str, float]]:
    """By metric and split."""
    from rl_adapter.scoring import grid_splits

    config, path = folder.config(), folder.output("contexts")
    entry = registry.shelf(config["suite"]).tasks.get(config["task"])
    if entry is None or not path.exists():
        return {}
    task: Any = entry.load().from_values(config["task_settings"])
    rows = [row for row in read_jsonl(path) if row["set"] == "test"]
    if len(rows) != len(task.test_contexts):
        raise DamagedFileError(f"{path} is damaged: it is cut short.")
    return {
        metric: grid_splits(task, np.array([row[name] for row in rows]))
        for metric, name in _MEASURED.items()
        if name in rows[0]
    }

"""Scores a trial from its runs. Only the splits named here are ever read."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from transferbench.errors import UsageError
from transferbench.registry import Scale, Shelf
from transferbench.storage.store import RunFolder
from transferbench.tuning.search import Trial

SELECTION_SPLITS = ("validation", "source")
"""The first of these that a run reports is the one that counts."""


def selection_scales(shelf: Shelf, task: str) -> list[Scale]:
    """The task's scales, or else those of the suite's other tasks.

    A borrowed scale may have the wrong ends for this task, but it tells whether more of its metric
    is better, and that is all that a choice among trials needs.
    """
    scales = list(shelf.tasks[task].scales)
    scales = scales or [scale for entry in shelf.tasks.values() for scale in entry.scales]
    if not scales:
        raise UsageError(
            f"the task {task!r} declares no Scale, so tune cannot tell which metric counts, nor "
            "whether more of it is better. Give add_task one in `scales`."
        )
    return scales


def scored(settings: dict[str, Any], runs: Sequence[RunFolder], scales: list[Scale]) -> Trial:
    """The mean over the trial's seeds and variants."""
    for run in runs:
        if not run.is_done():
            return Trial(settings, error=run.status()["error"].strip().splitlines()[-1])
    splits, used, values = zip(*(_final_value(run, scales) for run in runs), strict=True)
    return Trial(
        settings,
        score=fmean(
            (value - scale.low) / (scale.high - scale.low)
            for scale, value in zip(used, values, strict=True)
        ),
        split="/".join(dict.fromkeys(splits)),
        metric="/".join(dict.fromkeys(scale.metric for scale in used)),
        value=fmean(values),
    )


def _final_value(run: RunFolder, scales: list[Scale]) -> tuple[str, Scale, float]:
    records = sorted(run.records(), key=lambda record: record["step"])
    finals = {(record["split"], record["metric"]): record["value"] for record in records}
    for split in SELECTION_SPLITS:
        for scale in scales:
            if (split, scale.metric) in finals:
                return split, scale, finals[split, scale.metric]
    metrics = " or ".join(dict.fromkeys(scale.metric for scale in scales))
    raise UsageError(
        f"{run.path} reports no {metrics} on a split called {' or '.join(SELECTION_SPLITS)}, "
        "and tune selects on nothing else."
    )

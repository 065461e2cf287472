"""Figures across tasks. A method keeps the colour that it has in its suite's own figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from transferbench.compare.aggregates import Interval, profile
from transferbench.compare.comparison import Comparison, Pool, Standing
from transferbench.report.drawing import Picture, colour, drawing, legend

_MARKERS = "osD^vP"


def overview(comparison: Comparison) -> list[Picture]:
    """One figure: every method's shifted score, pool by pool."""
    pictures: list[Picture] = []
    rows = sum(len(own) + 1 for own in comparison.standings.values())
    if not rows:
        return pictures
    with drawing("Score after the shift", pictures, 1.05 + 0.21 * rows, width=6.4) as axes:
        row, ticks = 0, {}
        for pool, standings in comparison.standings.items():
            where = axes.get_yaxis_transform()
            axes.text(0.01, row, str(pool), transform=where, va="center", weight="bold", size=8)
            for row, own in enumerate(standings, start=row + 1):  # noqa: B020
                ticks[row] = own.method
                point = own.score.value, row
                axes.errorbar(
                    *point, xerr=_reach(own.score), fmt="o", color=_colour(own), capsize=2
                )
                # Methods may have run on different tasks, so each row has its own mark.
                baseline = own.score.value - own.gain.value
                axes.vlines(baseline, row - 0.5, row + 0.5, color="grey", lw=1)
            row += 1
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set_xlim(min(0, axes.get_xlim()[0]), max(1, axes.get_xlim()[1]))
        axes.set_ylim(row - 0.4, -0.7)
        axes.set_xlabel(
            "interquartile mean, from 0 (low) to 1 (high reference)\n"
            "grey line: the baseline, on the tasks that the method ran"
        )
        axes.grid(False, axis="y")
    return pictures


def gain_against_cost(comparison: Comparison) -> list[Picture]:
    pictures: list[Picture] = []
    for metric, phase in (("train_seconds", "training"), ("test_seconds", "test")):
        points = [
            (place, own, cost)
            for place, standings in enumerate(comparison.standings.values())
            for own in standings
            if not own.is_baseline and (cost := own.relative_cost(metric))
        ]
        if not points:
            continue
        with drawing(f"Gain against {phase} time", pictures, 3.2) as axes:
            lines = {}
            for place, own, cost in points:
                style: dict[str, Any] = {
                    "fmt": _MARKERS[place % len(_MARKERS)],
                    "color": _colour(own),
                    "lw": 0.8,
                }
                name = f"{_short_name(own.pool, comparison)} {own.method}"
                lines[name] = axes.errorbar(cost, own.gain.value, _reach(own.gain), **style)[0]
            axes.axhline(0, color="black", lw=0.6)
            axes.set(xscale="log", xlabel=f"{phase} time over the baseline's", ylabel="gain")
            axes.set_xlim(min(0.8, axes.get_xlim()[0]), max(2.5, axes.get_xlim()[1]))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            legend(axes, lines)
    return pictures


def profiles(comparison: Comparison) -> list[Picture]:
    pictures: list[Picture] = []
    for pool, standings in comparison.standings.items():
        with drawing(str(pool), pictures, 3.2) as axes:
            _profile(axes, standings)
    return pictures


def _profile(axes: Axes, standings: list[Standing]) -> None:
    """Of the methods that ran on all of the pool's tasks."""
    tasks = max(len(own.pairs) for own in standings)
    complete = [own for own in standings if len(own.pairs) == tasks]
    scores = np.concatenate([stratum for own in complete for stratum in own.strata])
    levels = np.linspace(min(0, scores.min() - 0.01), max(1, scores.max()), 400)
    lines = {
        own.method: axes.plot(levels, profile(own.strata, levels), color=_colour(own))[0]
        for own in complete
    }
    axes.set(xlabel="shifted score", ylabel="share of runs above it")
    legend(axes, lines)


def _short_name(pool: Pool, comparison: Comparison) -> str:
    """The suite, and only what tells this pool from the suite's others."""
    siblings = [other for other in comparison.standings if other.suite == pool.suite]
    differences = [own for own, *others in zip(pool, *siblings, strict=True) if {*others} != {own}]
    return " ".join(filter(None, [pool.suite, *differences]))


def _colour(standing: Standing) -> str:
    return colour(standing.pairs[0][0].series.config["report"]["position"][0])


def _reach(interval: Interval) -> list[list[float]] | None:
    if interval.low is None or interval.high is None:
        return None
    return [[max(0, interval.value - interval.low)], [max(0, interval.high - interval.value)]]

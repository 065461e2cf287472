"""Figures across tasks. A method keeps the colour that it has in its suite's figures."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import blended_transform_factory

from transferbench.compare.aggregates import profile, strata
from transferbench.compare.comparison import Comparison
from transferbench.compare.differences import Finding
from transferbench.compare.rankings import Contest, Ranking
from transferbench.report.drawing import Picture, colour, drawing, legend
from transferbench.report.summary import MOST_SERIES_DRAWN

_MARKERS = "osD^vPX<>"
_MOST_TASKS_NAMED = 2
_LONGEST_NAME = 40


def overview(comparison: Comparison, rankings: list[Ranking] | None = None) -> list[Picture]:
    """One figure: every method's gain and its verdict, ranking by ranking."""
    pictures: list[Picture] = []
    if not (rankings := _drawn(comparison.rankings if rankings is None else rankings)):
        return pictures
    rows = sum(len(ranking.challengers) + 1.4 for ranking in rankings)
    findings = [comparison.findings[c] for r in rankings for c in r.challengers.values()]
    with drawing("Gain after the shift", pictures, 1.1 + 0.2 * rows, width=7) as axes:
        left, right = _limits(findings)
        row, ticks, across = 0.0, {}, axes.get_yaxis_transform()
        page_wide = blended_transform_factory(axes.figure.transSubfigure, axes.transData)
        for ranking in rankings:
            heading = f"{_short_title(ranking)}, against {ranking.against}"
            backing = {"color": "white", "pad": 1}
            style: dict[str, Any] = {"va": "center", "weight": "bold", "size": 8, "bbox": backing}
            axes.text(0.01, row, heading, transform=page_wide, in_layout=False, **style)
            for name, contest in ranking.challengers.items():
                row += 1
                ticks[row] = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
                finding = comparison.findings[contest]
                if finding.margin:
                    axes.fill_betweenx(
                        [row - 0.5, row + 0.5], -finding.margin, finding.margin, color="0.88", lw=0
                    )
                if finding.difference.error is not None:
                    axes.hlines(row, *np.clip(finding.ends, left, right), color=_colour(contest))
                axes.plot(finding.difference.value or 0, row, "o", color=_colour(contest), ms=5)
                shade = "grey" if finding.verdict == "undecided" else "black"
                axes.text(1.02, row, finding.verdict, transform=across, va="center", color=shade)
            row += 1.4
        axes.axvline(0, color="black", lw=0.6)
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set(xlim=(left, right), ylim=(row - 0.7, -0.7))
        axes.set_xlabel(
            "mean gain on the common scale, with its corrected 95% interval\n"
            "grey band: differences too small to matter"
        )
        axes.grid(False, axis="y")
        axes.spines.left.set_visible(False)
        axes.tick_params("y", length=0)
    return pictures


def gain_against_cost(comparison: Comparison) -> list[Picture]:
    """A figure for each pool and phase, since gains on other tasks are not comparable."""
    pictures: list[Picture] = []
    for ranking in _drawn(comparison.widest_rankings):
        for metric, phase in (("train_seconds", "training"), ("test_seconds", "test")):
            costs = {name: c.relative_cost(metric) for name, c in ranking.challengers.items()}
            if not any(costs.values()):
                continue
            with drawing(_short_title(ranking), pictures, 3.2) as axes:
                lines = {}
                for place, (name, contest) in enumerate(ranking.challengers.items()):
                    if cost := costs[name]:
                        gain = comparison.findings[contest].difference.value or 0
                        marker = _MARKERS[place % len(_MARKERS)]
                        (lines[name],) = axes.plot(cost, gain, marker, color=_colour(contest))
                axes.axhline(0, color="black", lw=0.6)
                axes.set(xscale="log", xlabel=f"{phase} time over the baseline's", ylabel="gain")
                axes.set_xlim(min(0.8, axes.get_xlim()[0]), max(2.5, axes.get_xlim()[1]))
                axes.set_ylim(min(-0.05, axes.get_ylim()[0]), max(0.05, axes.get_ylim()[1]))
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
                axes.xaxis.set_minor_formatter(NullFormatter())
                legend(axes, lines)
    return pictures


def profiles(comparison: Comparison) -> list[Picture]:
    pictures: list[Picture] = []
    for ranking in _drawn(comparison.widest_rankings):
        with drawing(_short_title(ranking), pictures, 3.2) as axes:
            _profile(axes, ranking)
    return pictures


def _profile(axes: Axes, ranking: Ranking) -> None:
    scores = {name: strata(contest.contenders) for name, contest in ranking.entrants.items()}
    everything = np.concatenate([stratum for entrant in scores.values() for stratum in entrant])
    levels = np.linspace(min(0, everything.min() - 0.01), max(1, everything.max()), 400)
    lines, methods = {}, []
    for name, contest in ranking.entrants.items():
        dashes = "--" if contest.method in methods else "-"
        methods.append(contest.method)
        shares = profile(scores[name], levels)
        (lines[name],) = axes.plot(levels, shares, dashes, color=_colour(contest))
    axes.set(xlabel="shifted score", ylabel="share of runs above it")
    legend(axes, lines)


def _drawn(rankings: list[Ranking]) -> list[Ranking]:
    return [ranking for ranking in rankings if len(ranking.entrants) <= MOST_SERIES_DRAWN]


def _limits(findings: list[Finding]) -> tuple[float, float]:
    """Room for the gains. An interval over few seeds can dwarf them, and then runs off the edge."""
    differences = [finding.difference.value or 0 for finding in findings]
    reach = 1.5 * max(0.05, *map(abs, differences))
    ends = [end for finding in findings for end in finding.ends if math.isfinite(end)]
    seen = np.clip([-0.02, 0.02, *differences, *ends], -reach, reach)
    room = 0.05 * np.ptp(seen)
    return seen.min() - room, seen.max() + room


def _short_title(ranking: Ranking) -> str:
    pool, tasks = ranking.pool, ranking.tasks
    named = ", ".join(tasks) if len(tasks) <= _MOST_TASKS_NAMED else f"{len(tasks)} tasks"
    return f"{pool._replace(model=pool.model.rpartition('/')[2])} on {named}"


def _colour(contest: Contest) -> str:
    return colour(contest.contenders[0].series.config["report"]["position"][0])

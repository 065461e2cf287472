"""Figures across tasks. A method keeps the colour that it has in its suite's figures."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import blended_transform_factory
from scipy.optimize import isotonic_regression

from transferbench.compare.aggregates import profile, strata
from transferbench.compare.comparison import Comparison
from transferbench.compare.differences import Finding
from transferbench.compare.rankings import Contest, Ranking
from transferbench.report.drawing import Picture, colour, drawing, legend
from transferbench.report.summary import MOST_SERIES_DRAWN, shorten

_LONGEST_NAME = 26
_LABEL_INCHES = 0.15


class _Point(NamedTuple):
    name: str
    x: float
    y: float
    colour: str


def overview(comparison: Comparison, rankings: list[Ranking], width: float = 7) -> list[Picture]:
    """One figure: every method's gain and its verdict, ranking by ranking."""
    pictures: list[Picture] = []
    if not (rankings := _drawn(rankings)):
        return pictures
    rows = sum(len(ranking.challengers) + 1.4 for ranking in rankings)
    findings = [comparison.findings[c] for r in rankings for c in r.challengers.values()]
    with drawing("Gain after the shift", pictures, max(2, 1.1 + 0.2 * rows), width) as axes:
        left, right = _limits(findings)
        row, ticks, across = 0.0, {}, axes.get_yaxis_transform()
        page_wide = blended_transform_factory(axes.figure.transSubfigure, axes.transData)
        for ranking in rankings:
            heading = f"against {ranking.against}"
            if len(rankings) > 1:
                heading = f"{comparison.short(ranking.short_title)}, {heading}"
            backing = {"color": "white", "pad": 1}
            style: dict[str, Any] = {"va": "center", "weight": "bold", "size": 8, "bbox": backing}
            axes.text(0.01, row, heading, transform=page_wide, in_layout=False, **style)
            for name, contest in ranking.challengers.items():
                row += 1
                ticks[row] = shorten(name, _LONGEST_NAME)
                finding = comparison.findings[contest]
                if finding.margin:
                    axes.fill_betweenx(
                        [row - 0.5, row + 0.5], -finding.margin, finding.margin, color="0.88", lw=0
                    )
                if finding.difference.error is not None:
                    axes.hlines(row, *np.clip(finding.ends, left, right), color=_colour(contest))
                axes.plot(finding.difference.value or 0, row, "o", color=_colour(contest), ms=5)
                verdict = contest.verdict(finding)
                shade = "grey" if verdict in ("undecided", "off") else "black"
                axes.text(1.02, row, verdict, transform=across, va="center", color=shade)
            row += 1.4
        axes.axvline(0, color="black", lw=0.6)
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set(xlim=(left, right), ylim=(row - 0.7, -0.7))
        axes.set_xlabel("gain, with its corrected 95% interval\ngrey: too small to matter")
        axes.grid(False, axis="y")
        axes.spines.left.set_visible(False)
        axes.tick_params("y", length=0)
    return pictures


def gain_against_cost(comparison: Comparison, ranking: Ranking) -> list[Picture]:
    """A figure for training and one for testing. All points are on the ranking's tasks."""
    pictures: list[Picture] = []
    for metric, phase in (("train_seconds", "training"), ("test_seconds", "test")):
        points = [
            _Point(name, cost, comparison.findings[contest].difference.value or 0, _colour(contest))
            for name, contest in ranking.challengers.items()
            if (cost := contest.relative_cost(metric))
        ]
        if not (points and _drawn([ranking])):
            continue
        axes_inches = max(2.3, 1.2 * _LABEL_INCHES * len(points))
        with drawing(f"Gain against {phase} time", pictures, axes_inches + 0.75) as axes:
            for point in points:
                axes.plot(point.x, point.y, "o", color=point.colour, ms=5)
            axes.axhline(0, color="black", lw=0.6)
            axes.set(xscale="log", xlabel=f"{phase} time over {ranking.against}'s", ylabel="gain")
            axes.margins(0.08)
            axes.set_xlim(min(0.8, axes.get_xlim()[0]), max(2.5, axes.get_xlim()[1]))
            axes.set_ylim(min(-0.05, axes.get_ylim()[0]), max(0.05, axes.get_ylim()[1]))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
            axes.xaxis.set_minor_locator(NullLocator())
            _label(axes, points, gap=_LABEL_INCHES / axes_inches)
    return pictures


def _label(axes: Axes, points: list[_Point], gap: float) -> None:
    """Name each point beside it. Names keep `gap` of the height apart, on lines to their points."""
    points = sorted(points, key=lambda point: point.y)
    to_shares = axes.transData + axes.transAxes.inverted()
    x, y = to_shares.transform([(point.x, point.y) for point in points]).T
    # The nearest heights that rise by `gap` each: less those rises, an isotonic regression.
    rises = gap * np.arange(len(points))
    heights = np.clip(isotonic_regression(y - rises).x, gap / 2, 1 - gap / 2 - rises[-1]) + rises
    for point, across, height in zip(points, x, heights, strict=True):
        side = 1 if across < 0.5 else -1
        axes.annotate(
            shorten(point.name, _LONGEST_NAME),
            (point.x, point.y),
            (across + 0.05 * side, height),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            size=8,
            in_layout=False,
            arrowprops={
                "arrowstyle": "-",
                "lw": 0.5,
                "color": point.colour,
                "relpos": (side < 0, 0.5),
                "patchA": None,
                "shrinkA": 0,
                "shrinkB": 0,
            },
        )


def profiles(ranking: Ranking) -> list[Picture]:
    pictures: list[Picture] = []
    if _drawn([ranking]):
        with drawing("Performance profile", pictures, 3.2) as axes:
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


def _colour(contest: Contest) -> str:
    return colour(contest.contenders[0].series.config["report"]["position"][0])

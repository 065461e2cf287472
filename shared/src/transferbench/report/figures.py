"""Figures, as SVG that a page can embed."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from transferbench.report.summary import Column, Section, Series
from transferbench.statistics import estimate

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#555555", "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9")
_DASHES = ("-", "--", ":", "-.")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.hashsalt": "transferbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 9,
}


def section_figures(section: Section) -> dict[str, list[tuple[str, str]]]:
    """Under each heading, the figures' descriptions and data addresses."""
    columns = section.main_columns
    return {
        "Final scores, with a dot for each seed": [
            _render(_final_scores, section, column) for column in columns
        ],
        "Learning curves": [_render(_learning_curves, section, column) for column in columns],
    }


def _render(
    draw: Callable[[Axes, Section, Column], None], section: Section, column: Column
) -> tuple[str, str]:
    metric, split = column
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.2, max(2.8, 0.22 * len(section.series))), layout="constrained")
        axes = figure.subplots()
        axes.set_title(split, loc="left", fontweight="bold")
        draw(axes, section, column)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return f"{metric} on the {split} split", address


def _styled(section: Section) -> list[tuple[Series, dict[str, Any]]]:
    """Colour tells methods apart and dashes their variants, or for one method, the reverse."""
    methods = [series.config["method"] for series in section.series]
    distinct = list(dict.fromkeys(methods))
    styled = []
    for place, (series, method) in enumerate(zip(section.series, methods, strict=True)):
        colour, dash = distinct.index(method), methods[:place].count(method)
        if len(distinct) == 1:
            colour, dash = place, place // len(_COLOURS)
        style = {"color": _COLOURS[colour % len(_COLOURS)], "ls": _DASHES[dash % len(_DASHES)]}
        styled.append((series, style))
    return styled


def _final_scores(axes: Axes, section: Section, column: Column) -> None:
    for row, (series, style) in enumerate(_styled(section)):
        if values := series.final_values(column):
            final, colour = estimate(values), style["color"]
            axes.errorbar(final.mean, row, xerr=final.margin, fmt="D", color=colour, capsize=3)
            axes.plot(values, [row + 0.2] * len(values), ".", color=colour, alpha=0.6)
    axes.set_yticks(range(len(section.series)), [series.name for series in section.series])
    axes.set(xlabel=column[0], ylim=(len(section.series) - 0.4, -0.6))


def _learning_curves(axes: Axes, section: Section, column: Column) -> None:
    lines, names = [], []
    for series, style in _styled(section):
        if curve := series.curve(column):
            steps = list(curve)
            means = np.array([point.mean for point in curve.values()])
            margins = np.array([point.margin or 0.0 for point in curve.values()])
            lines += axes.plot(steps, means, marker="o" if len(steps) == 1 else "", **style)
            names.append(series.name)
            axes.fill_between(
                steps, means - margins, means + margins, color=style["color"], alpha=0.15, lw=0
            )
    axes.set(xlabel=section.config["report"]["step_unit"], ylabel=column[0])
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(lines, names, frameon=False, fontsize=8)

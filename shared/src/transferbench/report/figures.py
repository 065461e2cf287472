"""Figures of a section's scores: at the end, during training, and across variants."""

import re
from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from transferbench.report.contexts import context_figures
from transferbench.report.drawing import Picture, band, drawing, legend, styles
from transferbench.report.plots import plot_figures
from transferbench.report.results import Column
from transferbench.report.statistics import estimate
from transferbench.report.summary import MOST_SERIES_DRAWN, Section, Series

_NUMBERED_VARIANT = re.compile(r"(?P<rest>.*?)(?P<key>\w+)=(?P<value>-?\d+(\.\d+)?)")


def section_figures(section: Section) -> dict[str, list[Picture]]:
    """The figures under each heading."""
    if len(section.series) > MOST_SERIES_DRAWN:
        return {}
    kinds = {"Final scores, with a dot for each seed": _final_scores}
    if _is_numbered(section):
        kinds["Final scores across the variants"] = _variant_curves
    curves = (series.curve(column) for series in section.series for column in section.main_columns)
    if any(len(curve) > 1 for curve in curves):
        kinds["Learning curves"] = _learning_curves
    figures: dict[str, list[Picture]] = {heading: [] for heading in kinds}
    for heading, draw in kinds.items():
        height = 2.7 + 0.1 * len(section.series) if draw is _final_scores else 3.2
        for column in section.main_columns:
            with drawing(column[1], figures[heading], height) as axes:
                draw(axes, section, column)
    figures["By context, with the training contexts marked"] = context_figures(section)
    return figures | plot_figures(section)


def shifted_curve(section: Section) -> dict[str, list[Picture]]:
    """Of `section_figures`, only the learning curves after the shift."""
    pictures: list[Picture] = []
    for column in (column for column in section.main_columns if column[1] == "shifted"):
        has_curve = any(len(series.curve(column)) > 2 for series in section.series)
        if has_curve and len(section.series) <= MOST_SERIES_DRAWN:
            with drawing(column[1], pictures, 3.2) as axes:
                _learning_curves(axes, section, column)
    return {"Learning curves": pictures}


def _final_scores(axes: Axes, section: Section, column: Column) -> None:
    for row, (series, style) in enumerate(styles(section).items()):
        if values := series.final_values(column):
            final, colour = estimate(values), style["color"]
            axes.errorbar(final.mean, row, xerr=final.margin, fmt="D", color=colour, capsize=3)
            axes.plot(values, [row + 0.2] * len(values), ".", color=colour, alpha=0.6)
    axes.set_yticks(range(len(section.series)), [series.name for series in section.series])
    axes.set(xlabel=column[0], ylim=(len(section.series) - 0.4, -0.6))


def _learning_curves(axes: Axes, section: Section, column: Column) -> None:
    lines = {
        series.name: band(axes, list(curve), list(curve.values()), style)
        for series, style in styles(section).items()
        if (curve := series.curve(column))
    }
    axes.set(xlabel=section.config["report"]["step_unit"], ylabel=column[0])
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend(axes, lines)


def _is_numbered(section: Section) -> bool:
    """Whether the variants are different numbers for one setting, such as `distractors=20`."""
    found = [_NUMBERED_VARIANT.fullmatch(series.config["variant"]) for series in section.series]
    keys, values = ({match and match[part] for match in found} for part in ("key", "value"))
    return all(found) and len(keys) == 1 and len(values) > 1


def _variant_curves(axes: Axes, section: Section, column: Column) -> None:
    curves: dict[str, list[tuple[float, Series]]] = defaultdict(list)
    for series in section.series:
        match = _NUMBERED_VARIANT.fullmatch(series.config["variant"])
        if match and series.final_values(column):
            name = f"{series.config['method']} {match['rest']}".strip()
            curves[name].append((float(match["value"]), series))
            axes.set(xlabel=match["key"], ylabel=column[0])
    values = sorted({value for points in curves.values() for value, _ in points})
    lines, styled = {}, styles(section)
    for name, points in curves.items():
        points.sort(key=lambda point: point[0])
        places = [values.index(value) for value, _ in points]
        finals = [estimate(series.final_values(column)) for _, series in points]
        lines[name] = band(axes, places, finals, {**styled[points[0][1]], "marker": "o"})
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    legend(axes, lines)

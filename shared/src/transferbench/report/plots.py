"""Draws the plots that runs left in `plots.jsonl`. `transferbench.plots` describes them."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from transferbench.plots import Plot
from transferbench.report.drawing import Picture, Style, band, drawing, legend, styles
from transferbench.report.statistics import estimates
from transferbench.report.summary import Section, Series
from transferbench.storage.files import read_jsonl

_HATCHES = {"-": "", "--": "///", ":": "...", "-.": "xxx"}


def plot_figures(section: Section) -> dict[str, list[Picture]]:
    found: dict[tuple[str, str, str], dict[Series, list[Plot]]] = defaultdict(dict)
    for series in section.series:
        for folder in series.folders:
            if (path := folder.output("plots")).exists():
                for plot in read_jsonl(path):
                    key = plot["heading"], plot["kind"], plot.get("title", "")
                    found[key].setdefault(series, []).append(plot)
    figures: dict[str, list[Picture]] = defaultdict(list)
    for (heading, kind, title), by_series in found.items():
        if kind in ("curve", "bars"):
            with drawing(title, figures[heading], height=3.2) as axes:
                {"curve": _curves, "bars": _bars}[kind](axes, by_series, styles(section))
            continue
        for series, (first, *_) in by_series.items():
            with drawing(series.name, figures[heading], height=3.2) as axes:
                {"scatter": _scatter, "heatmap": _heatmap}[kind](axes, first)
    return figures


def _curves(axes: Axes, by_series: dict[Series, list[Plot]], styled: dict[Series, Style]) -> None:
    lines = {}
    for series, seeds in by_series.items():
        (x_label, x), (y_label, _) = seeds[0]["x"], seeds[0]["y"]
        points = estimates(np.array([plot["y"][1] for plot in seeds]))
        marker = "o" if len(x) <= 10 else ""
        lines[series.name] = band(axes, x, points, {**styled[series], "marker": marker})
    if reference := seeds[0].get("reference"):
        lines[reference[0]] = axes.plot(x, reference[1], "k--", lw=0.9)[0]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=all(value % 1 == 0 for value in x)))
    legend(axes, lines)


def _bars(axes: Axes, by_series: dict[Series, list[Plot]], styled: dict[Series, Style]) -> None:
    handles: dict[str, Any] = {}
    width = 0.8 / len(by_series)
    for place, (series, seeds) in enumerate(by_series.items()):
        points = estimates(np.array([plot["y"][1] for plot in seeds]))
        handles[series.name] = axes.bar(
            np.arange(len(points)) + (place + 0.5) * width - 0.4,
            [point.mean for point in points],
            0.9 * width,
            yerr=[point.margin or 0.0 for point in points],
            color=styled[series]["color"],
            hatch=_HATCHES[styled[series]["ls"]],
            edgecolor="white",
            error_kw={"lw": 0.8},
        )
    axes.set_xticks(range(len(points)), seeds[0]["names"])
    axes.set(ylabel=seeds[0]["y"][0])
    legend(axes, handles)


def _scatter(axes: Axes, plot: Plot) -> None:
    (x_label, x), (y_label, y), (label, colour) = plot["x"], plot["y"], plot["colour"]
    dots = axes.scatter(x, y, c=colour, s=5, lw=0, rasterized=True)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.figure.colorbar(dots, label=label)


def _heatmap(axes: Axes, plot: Plot) -> None:
    labels, panels = zip(*((label, np.array(rows)) for label, rows in plot["panels"]), strict=True)
    widths = np.array([panel.shape[1] for panel in panels])
    gap = np.full((len(panels[0]), max(1, widths.sum() // 40)), np.nan)
    table = np.hstack([part for panel in panels for part in (panel, gap)][:-1])
    limit = np.nanmax(np.abs(table)) or 1.0
    image = axes.imshow(
        table, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_xticks((widths + gap.shape[1]).cumsum() - gap.shape[1] - widths / 2, labels)
    axes.tick_params("x", labelsize=8 if len(labels) < 4 else 6)
    axes.set(xlabel=plot["labels"][0], ylabel=plot["labels"][1])
    axes.grid(False)
    axes.figure.colorbar(image)

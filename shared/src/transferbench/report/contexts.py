"""Figures of score against context, for runs that left a `contexts.jsonl`.

Each of its lines has `set` (`train` or `test`), `context` (values by name), and scores by name.
One variable that varies gives curves, and two give a heatmap.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transferbench.report.drawing import Picture, Style, band, drawing, legend, styles
from transferbench.report.statistics import estimates
from transferbench.report.summary import Section, Series
from transferbench.storage.files import read_jsonl


class _Grid:
    """One series. `train` and `test` are `[contexts, variables]`, for the variables that vary."""

    def __init__(self, seeds: list[list[dict[str, Any]]]) -> None:
        rows = seeds[0]
        tested = np.array([row["set"] == "test" for row in rows])
        contexts = np.array([list(row["context"].values()) for row in rows])
        varies = np.ptp(contexts[tested], axis=0) > 0
        self.variables: list[str] = np.array(list(rows[0]["context"]))[varies].tolist()
        self.train, self.test = contexts[~tested][:, varies], contexts[tested][:, varies]
        self.scores: dict[str, NDArray[Any]] = {
            name: np.array([[row[name] for row in seed] for seed in seeds])[:, tested]
            for name in rows[0]
            if name not in ("set", "context")
        }


def context_figures(section: Section) -> list[Picture]:
    curves: dict[str, dict[Series, _Grid]] = defaultdict(dict)
    maps: dict[Series, _Grid] = {}
    for series in section.series:
        paths = [folder.output("contexts") for folder in series.folders]
        if paths and all(path.exists() for path in paths):
            grid = _Grid([list(read_jsonl(path)) for path in paths])
            if len(grid.variables) == 1:
                curves[series.config["variant"]][series] = grid
            elif len(grid.variables) == 2:
                maps[series] = grid
    pictures: list[Picture] = []
    for variant, grids in curves.items():
        _draw_curves(variant, grids, styles(section), pictures)
    if maps:
        _draw_heatmaps(maps, pictures)
    return pictures


def _draw_curves(
    variant: str, grids: dict[Series, _Grid], styled: dict[Series, Style], pictures: list[Picture]
) -> None:
    first = next(iter(grids.values()))
    for score in first.scores:
        with drawing(variant or score, pictures, height=3.2) as axes:
            lines = {}
            for series, grid in grids.items():
                points = estimates(grid.scores[score])
                style = {**styled[series], "ls": "-"}
                name = series.name.replace(f" {variant}", "", bool(variant))
                lines[name] = band(axes, grid.test[:, 0].tolist(), points, style)
            for value in np.unique([v for grid in grids.values() for v in grid.train.flat]):
                axes.axvline(value, color="black", ls=":", lw=0.8)
            # Intervals over a few seeds can dwarf the scores, so the view keeps to the scores.
            seen = np.concatenate([grid.scores[score].ravel() for grid in grids.values()])
            room = 0.05 * np.ptp(seen) or 1.0
            axes.set_ylim(seen.min() - room, seen.max() + room)
            axes.set(xlabel=first.variables[0], ylabel=score)
            legend(axes, lines)


def _draw_heatmaps(maps: dict[Series, _Grid], pictures: list[Picture]) -> None:
    score = next(iter(next(iter(maps.values())).scores))
    means = {series: grid.scores[score].mean(axis=0) for series, grid in maps.items()}
    everything = np.concatenate(list(means.values()))
    for series, grid in maps.items():
        x, y = (np.unique(values) for values in grid.test.T)
        with drawing(series.name, pictures, height=3.4) as axes:
            table = means[series].reshape(len(x), len(y)).T
            mesh = axes.pcolormesh(x, y, table, vmin=everything.min(), vmax=everything.max())
            mesh.set_rasterized(True)
            axes.plot(*grid.train.T, "o", mfc="white", mec="black", ms=3.5, mew=0.6)
            axes.set(xlabel=grid.variables[0], ylabel=grid.variables[1])
            axes.grid(False)
            axes.figure.colorbar(mesh, label=score)

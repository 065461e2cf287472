"""Plots as plain data. A learner returns them as its output `plots`, and the report draws them.

Plots with one `heading` stand together. Curves and bars of all methods share their axes, and are
averaged over seeds. Heatmaps and scatter plots are drawn for each method's first seed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["bars", "curve", "heatmap", "scatter"]

Plot = dict[str, Any]
Axis = tuple[str, ArrayLike]
"""A label, and the values."""


def curve(heading: str, title: str, x: Axis, y: Axis, reference: Axis | None = None) -> Plot:
    """`x` must be the same for every seed. `reference` is a dashed line over it."""
    axes = {"x": x, "y": y, **({"reference": reference} if reference else {})}
    return {"kind": "curve", "heading": heading, "title": title, **_plain(axes)}


def bars(heading: str, title: str, label: str, heights: Mapping[str, float]) -> Plot:
    """`label` says what the heights measure. Every seed must give the same names."""
    axes = _plain({"y": (label, list(heights.values()))})
    return {"kind": "bars", "heading": heading, "title": title, "names": list(heights), **axes}


def scatter(heading: str, x: Axis, y: Axis, colour: Axis) -> Plot:
    return {"kind": "scatter", "heading": heading, **_plain({"x": x, "y": y, "colour": colour})}


def heatmap(heading: str, x_label: str, y_label: str, panels: Iterable[Axis]) -> Plot:
    """Labelled matrices of one height, side by side, on a scale that is centred on zero."""
    return {
        "kind": "heatmap",
        "heading": heading,
        "labels": [x_label, y_label],
        "panels": [[label, _rounded(values, 2)] for label, values in panels],
    }


def _plain(axes: dict[str, Axis]) -> dict[str, Any]:
    return {name: [label, _rounded(values, 5)] for name, (label, values) in axes.items()}


def _rounded(values: ArrayLike, digits: int) -> Any:
    return np.asarray(values, dtype=float).round(digits).tolist()

"""What all figures share: their look, each method's colour, and their form as embedded SVG."""

import base64
import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from transferbench.report.statistics import Estimate
from transferbench.report.summary import Section, Series

# For colour-blind readers: grey, six of Okabe and Ito's colours, and five of Tol's.
_COLOURS = (
    *("#555555", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#56B4E9"),
    *("#882255", "#999933", "#332288", "#88CCAA", "#661100"),
)
_DASHES = ("-", "--", ":", "-.")
_LOOK: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # Text stays text. As outlines it would make a figure twice the size.
    "svg.hashsalt": "transferbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
}

Style = dict[str, Any]


class Picture(NamedTuple):
    description: str
    svg: str
    figure: Figure

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


@contextmanager
def drawing(
    title: str, pictures: list[Picture], height: float = 2.8, width: float = 4.2
) -> Iterator[Axes]:
    """Axes to draw on. The finished figure is added to `pictures`."""
    with matplotlib.rc_context(_LOOK):
        figure = Figure(figsize=(width, height), layout="constrained")
        FigureCanvasSVG(figure)
        axes = figure.subplots()
        axes.set_title(title, loc="left", fontweight="bold", wrap=True)
        yield axes
        # While a figure has a layout engine, every format lays it out anew and draws it twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    pictures.append(Picture(title, svg.getvalue(), figure))


def save_pdf(picture: Picture, path: Path) -> None:
    with matplotlib.rc_context(_LOOK):
        picture.figure.savefig(path, format="pdf", metadata={"CreationDate": None})


def colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]


def styles(section: Section) -> dict[Series, Style]:
    """Colour tells methods apart and dashes their variants, or for one method, the reverse."""
    methods = [series.config["report"]["position"][0] for series in section.series]
    styled = {}
    for place, (series, method) in enumerate(zip(section.series, methods, strict=True)):
        hue, dash = method, methods[:place].count(method)
        if len(set(methods)) == 1:
            hue, dash = method + place, place // len(_COLOURS)
        styled[series] = {
            "color": colour(hue),
            "ls": _DASHES[dash % len(_DASHES)],
        }
    return styled


def band(axes: Axes, x: Sequence[float], points: Sequence[Estimate], style: Style) -> Line2D:
    """A line through the means, inside a band of their intervals."""
    means = np.array([point.mean for point in points])
    margins = np.array([point.margin or 0.0 for point in points])
    axes.fill_between(x, means - margins, means + margins, color=style["color"], alpha=0.15, lw=0)
    return axes.plot(x, means, **{"marker": "o" if len(x) == 1 else "", **style})[0]


def legend(axes: Axes, lines: dict[str, Line2D]) -> None:
    """Below the axes, where it hides no data. The figure grows to hold more than two rows."""
    if not lines:
        return
    longest = max(map(len, lines))
    columns = 3 if longest <= 14 else 2 if longest <= 26 else 1
    labels = [textwrap.fill(name, 54) for name in lines]
    rows = sum(label.count("\n") + 1 for label in labels) / columns
    figure = cast(Figure, axes.figure)
    figure.set_figheight(figure.get_figheight() + 0.18 * max(0, rows - 2))
    figure.legend(lines.values(), labels, loc="outside lower center", ncols=columns)

"""A leaderboard as a figure: each method's mean score, by learner and by what it sees."""

from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import blended_transform_factory

from transferbench.compare.leaderboard.board import Entrant, Leaderboard
from transferbench.compare.leaderboard.grids import compact
from transferbench.report.drawing import Picture, colour, drawing
from transferbench.report.summary import MOST_SERIES_DRAWN, shorten

_BASELINE, _TOLD, _NOT_TOLD = colour(0), colour(5), colour(4)
_LONGEST_NAME = 30


def score_figure(board: Leaderboard) -> list[Picture]:
    """Every point is a mean over the same tasks. Without an interval there is no figure."""
    pictures: list[Picture] = []
    by_learner: dict[str, list[Entrant]] = defaultdict(list)
    for entrant in sorted(board.ranked, key=lambda e: (not e.is_told, -e.score.mean)):
        by_learner[entrant.entry.learner].append(entrant)
    has_intervals = all(entrant.score.margin is not None for entrant in board.ranked)
    if not (has_intervals and 1 < len(board.ranked) <= MOST_SERIES_DRAWN):
        return pictures
    height = 1.0 + 0.21 * (len(board.ranked) + 1.4 * len(by_learner))
    with drawing(board.title, pictures, height, width=6.4) as axes:
        row, ticks = 0.0, {}
        for learner in sorted(by_learner):
            entrants = by_learner[learner]
            _draw_heading(axes, row, learner, entrants)
            rows = {entrant: row + 1 + place for place, entrant in enumerate(entrants)}
            _draw_learner(axes, board, rows)
            for entrant, height in rows.items():
                ticks[height] = shorten(entrant.name, _LONGEST_NAME) + " *" * entrant.is_yours
            row += len(entrants) + 1.4
        axes.set_yticks(list(ticks), list(ticks.values()))
        seeds = len(board.ranked[0].contenders[0].shifted.scores)
        tasks = f"{len(board.tasks)} tasks" if len(board.tasks) > 1 else board.tasks[0]
        axes.set_xlabel(
            f"score after the shift, from 0 to 1: the mean over {tasks},\n"
            f"with its 95% interval over {seeds} seeds"
        )
        left, right = axes.get_xlim()
        axes.set(xlim=(min(0, left), max(1, right)), ylim=(row - 0.7, -0.7))
        axes.grid(False, axis="y")
        axes.spines.left.set_visible(False)
        axes.tick_params("y", length=0)
    return pictures


def _draw_heading(axes: Axes, row: float, learner: str, entrants: list[Entrant]) -> None:
    """Learners get different budgets, so each heading states its own."""
    budgets = {compact(c.testbed.budget) for entrant in entrants for c in entrant.contenders}
    budget = f"{min(budgets)} steps a task" if len(budgets) == 1 else ""
    page_wide = blended_transform_factory(axes.figure.transSubfigure, axes.transData)
    style: dict[str, Any] = {"va": "center", "weight": "bold", "bbox": {"color": "white", "pad": 1}}
    heading = ", ".join(filter(None, [learner or "learner undeclared", budget]))
    axes.text(0.01, row, heading, transform=page_wide, in_layout=False, **style)


def _draw_learner(axes: Axes, board: Leaderboard, rows: dict[Entrant, float]) -> None:
    for entrant, row in rows.items():
        (mean, reach), sight = (entrant.score.mean, entrant.score.margin), entrant.entry.sees
        label, hue = ("told the context", _TOLD) if entrant.is_told else ("not told", _NOT_TOLD)
        if not entrant.is_told and not {"nothing", "its history"} & set(sight):
            label = " and ".join(sight) or "undeclared"
        if board.baselines.get(entrant) is entrant:
            label, hue = "baseline", _BASELINE
            ends = min(rows.values()) - 0.5, max(rows.values()) + 0.5
            axes.vlines(mean, *ends, color=hue, ls=":", lw=0.9)
        axes.errorbar(mean, row, xerr=reach, fmt="s" if entrant.is_told else "o", color=hue, ms=5)
        axes.text(1.02, row, label, transform=axes.get_yaxis_transform(), va="center", color=hue)

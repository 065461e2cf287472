"""Leaderboards: methods by tasks, for the terminal, a page, Markdown and a figure."""

from collections.abc import Sequence
from typing import NamedTuple

from transferbench.compare.leaderboard.board import Leaderboard
from transferbench.compare.leaderboard.figure import score_figure
from transferbench.compare.leaderboard.grids import Grid, grids
from transferbench.compare.leaderboard.printing import as_markdown, print_board
from transferbench.compare.leaderboard.tracks import with_published
from transferbench.registry import Registry
from transferbench.report.drawing import Picture
from transferbench.report.results import Result
from transferbench.tracks import Track


class ShownBoard(NamedTuple):
    """What a page shows of a leaderboard."""

    board: Leaderboard
    grids: list[Grid]
    pictures: list[Picture]


def shown(board: Leaderboard) -> ShownBoard:
    return ShownBoard(board, grids(board), score_figure(board))


def print_leaderboards(track: Track, results: Sequence[Result], registry: Registry) -> None:
    """The user's `results` among the published rows."""
    for board in with_published(track, results, registry):
        print_board(board)


def published_markdown(name: str, registry: Registry) -> str:
    """The leaderboards of the track `name`, from its published rows alone."""
    track = registry.tracks[name]
    boards = with_published(track, [], registry)
    parts = []
    for board in boards:
        parts += [f"**{board.group}**\n"] if board.group else []
        parts += map(as_markdown, grids(board))
    return "\n".join(parts) or f"No rows are published for `{track.label}`.\n"


def published_figure(name: str, registry: Registry) -> str | None:
    """As SVG, the mean scores on the first leaderboard of that track. Nothing, without rows."""
    boards = with_published(registry.tracks[name], [], registry)
    return next((picture.svg for board in boards for picture in score_figure(board)), None)

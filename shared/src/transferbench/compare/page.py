"""Writes a comparison's folder: the page, its tables in three formats, and its figures as PDF."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from transferbench.compare import figures
from transferbench.compare.aggregates import FEWEST_BOOTSTRAP_SEEDS
from transferbench.compare.comparison import Comparison
from transferbench.compare.formats import WRITERS, Table
from transferbench.compare.leaderboard import ShownBoard, shown
from transferbench.compare.leaderboard.grids import scores
from transferbench.compare.matrix import matrix
from transferbench.compare.tables import tables
from transferbench.report.drawing import Picture, save_pdf
from transferbench.report.figures import section_figures, shifted_curve
from transferbench.report.html import render_page
from transferbench.storage.files import replacing, write_text
from transferbench.storage.store import slug

_FIGURE_NAME = re.compile(r"(leaderboard|overview|cost|profile|\d+-.+)-\d+-.*")
_MOST_BYTES = 2_000_000


def write_comparison(comparison: Comparison, out: Path) -> None:
    every_table = tables(comparison)
    page, pictures = comparison_page(comparison, every_table)
    write_text(out / "report.html", page)
    # What an earlier comparison left here would be taken for part of this one.
    for path in out.glob("figures/*.pdf"):
        if _FIGURE_NAME.fullmatch(path.stem):
            path.unlink()
    for name, table in every_table.items():
        for extension, writer in WRITERS.items():
            path = out / "tables" / f"{name}.{extension}"
            if table.rows or name == "pairs":
                write_text(path, writer(table))
            else:
                path.unlink(missing_ok=True)
    for name, group in pictures.items():
        for place, picture in enumerate(group, start=1):
            path = out / "figures" / f"{slug(name)}-{place}-{slug(picture.description)}.pdf"
            with replacing(path) as scratch:
                save_pdf(picture, scratch)


def comparison_page(
    comparison: Comparison, every_table: dict[str, Table]
) -> tuple[str, dict[str, list[Picture]]]:
    """The page, and its figures by kind.

    Figures take most of the time and the bytes, so published rows alone get only the chief ones.
    If the page would still be too heavy, the user's experiments show only those too.
    """
    pictures: dict[str, list[Picture]] = defaultdict(list)
    tracks = list(map(shown, comparison.track_boards))
    pictures["leaderboard"] = [picture for track in tracks for picture in track.pictures]
    rankings = []
    for ranking, board in comparison.ranking_boards:
        drawn: dict[str, list[Picture]] = {}
        is_widest = ranking in comparison.widest_rankings
        if board.has_yours:
            drawn["overview"] = figures.overview(comparison, [ranking], width=4.2)
        if is_widest and (board.has_yours or len(ranking.challengers) > 1):
            drawn["cost"] = figures.gain_against_cost(comparison, ranking)
        if is_widest and board.has_yours:
            drawn["profile"] = figures.profiles(ranking)
        for kind, group in drawn.items():
            pictures[kind] += group
        every_picture = [picture for group in drawn.values() for picture in group]
        rankings.append(ShownBoard(board, [scores(board)], every_picture))
    by_section = []
    for place, section in enumerate(comparison.sections, start=1):
        is_published = all(series.is_published for series in section.series)
        headed = shifted_curve(section) if is_published else section_figures(section)
        by_section.append((section, headed))
        name = f"{place}-{section.config['experiment']}"
        pictures[name] = [picture for group in headed.values() for picture in group]
    claims_by_suite = defaultdict(list)
    for judged in comparison.claims:
        claims_by_suite[judged.claim.suite].append(judged)
    absent = [t.label for t in comparison.registry.tracks.values() if t not in comparison.tracks]
    render = partial(
        render_page,
        "compare/comparison.html.j2",
        comparison=comparison,
        tracks=tracks,
        absent_tracks=[] if comparison.has_yours else absent,
        rankings=rankings,
        matrix=matrix(comparison),
        claims_by_suite=claims_by_suite,
        tables={name: table for name, table in every_table.items() if table.rows},
        fewest_seeds=FEWEST_BOOTSTRAP_SEEDS,
    )
    page = render(by_section=by_section, is_abridged=False)
    if len(page.encode()) > _MOST_BYTES:
        curves = [(section, shifted_curve(section)) for section in comparison.sections]
        page = render(by_section=curves, is_abridged=True)
    return page, pictures

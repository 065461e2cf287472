"""Writes a comparison's folder: the page, its tables in three formats, and its figures as PDF."""

import re
from pathlib import Path

from transferbench.compare import figures
from transferbench.compare.aggregates import FEWEST_BOOTSTRAP_SEEDS
from transferbench.compare.comparison import Comparison
from transferbench.compare.formats import WRITERS
from transferbench.compare.tables import leaderboard, tables
from transferbench.report.drawing import save_pdf
from transferbench.report.figures import section_figures
from transferbench.report.html import render_page
from transferbench.storage.files import replacing, write_text
from transferbench.storage.store import slug

_FIGURE_NAME = re.compile(r"(overview|cost|profile|\d+-.+)-\d+-.*")


def write_comparison(comparison: Comparison, out: Path) -> None:
    every_table = tables(comparison)
    named = {name: table for name, table in every_table.items() if table.rows}
    pictures = {
        "overview": figures.overview(comparison),
        "cost": figures.gain_against_cost(comparison),
        "profile": figures.profiles(comparison),
    }
    by_section = [(section, section_figures(section)) for section in comparison.sections]
    page = render_page(
        "compare/comparison.html.j2",
        comparison=comparison,
        tables=named,
        pictures=pictures,
        by_section=by_section,
        leaderboards=[leaderboard(comparison, ranking) for ranking in comparison.rankings],
        fewest_seeds=FEWEST_BOOTSTRAP_SEEDS,
    )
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
    for place, (section, headed) in enumerate(by_section, start=1):
        name = f"{place}-{section.config['experiment']}"
        pictures[name] = [picture for group in headed.values() for picture in group]
    for name, group in pictures.items():
        for place, picture in enumerate(group, start=1):
            path = out / "figures" / f"{slug(name)}-{place}-{slug(picture.description)}.pdf"
            with replacing(path) as scratch:
                save_pdf(picture, scratch)

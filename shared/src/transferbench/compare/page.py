"""Writes a comparison's folder: the page, its tables in three formats, and its figures as PDF."""

from pathlib import Path

from transferbench.compare import figures
from transferbench.compare.aggregates import FEWEST_RUNS
from transferbench.compare.comparison import Comparison
from transferbench.compare.formats import WRITERS
from transferbench.compare.tables import tables
from transferbench.report.drawing import save_pdf
from transferbench.report.figures import section_figures
from transferbench.report.html import render_page
from transferbench.report.statistics import FEWEST_SEEDS
from transferbench.storage.files import replacing, write_text
from transferbench.storage.store import slug


def write_comparison(comparison: Comparison, out: Path) -> None:
    named = tables(comparison)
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
        fewest=(FEWEST_SEEDS, FEWEST_RUNS),
    )
    write_text(out / "report.html", page)
    for name, table in named.items():
        for extension, writer in WRITERS.items():
            write_text(out / "tables" / f"{name}.{extension}", writer(table))
    for place, (section, headed) in enumerate(by_section, start=1):
        name = f"{place}-{section.config['experiment']}"
        pictures[name] = [picture for own in headed.values() for picture in own]
    for name, group in pictures.items():
        for place, picture in enumerate(group, start=1):
            path = out / "figures" / f"{slug(name)}-{place}-{slug(picture.description)}.pdf"
            with replacing(path) as scratch:
                save_pdf(picture, scratch)

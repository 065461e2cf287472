"""The report: one page that needs no other file and no network."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from transferbench.report.figures import section_figures
from transferbench.report.summary import INTERVAL_NOTE, Section
from transferbench.storage.files import write_text


def write_html(path: Path, sections: list[Section], leaderboards: Sequence[Any]) -> None:
    """`leaderboards` are `ShownBoard`s of `compare.leaderboard`."""
    values = {"sections": sections, "figures": section_figures, "origins": _origins}
    write_text(path, render_page("report/report.html.j2", leaderboards=leaderboards, **values))


def render_page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(interval_note=INTERVAL_NOTE, **values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("transferbench", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _origins(section: Section) -> list[str]:
    """The distinct machines and code versions behind a section."""
    origins = set()
    for series in section.series:
        for folder in series.folders:
            made = folder.provenance()
            commit = f", commit {made['commit']}" if made["commit"] else ""
            torch = made["libraries"].get("torch")
            origins.add(f"{made['hardware']}, {series.config['precision']}, torch {torch}{commit}")
    return sorted(origins)

"""The report: one page that needs no other file and no network."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from transferbench.report.figures import section_figures
from transferbench.report.summary import INTERVAL_NOTE, Section
from transferbench.storage.files import write_text


def write_html(path: Path, sections: list[Section]) -> None:
    values = {"sections": sections, "figures": section_figures, "origins": _origins}
    write_text(path, render_page("report/report.html.j2", **values))


def render_page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("transferbench", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(interval_note=INTERVAL_NOTE, **values)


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

"""The report: one page that needs no other file and no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from transferbench.files import replacing
from transferbench.report.figures import section_figures
from transferbench.report.summary import INTERVAL_NOTE, Section


def write_html(path: Path, sections: list[Section]) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.j2").render(
        sections=sections, figures=section_figures, origins=_origins, interval_note=INTERVAL_NOTE
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _origins(section: Section) -> list[str]:
    """The distinct machines and code versions behind a section."""
    origins = set()
    for series in section.series:
        for result in series.done:
            made = result.folder.provenance()
            commit = f", commit {made['commit']}" if made["commit"] else ""
            torch = made["libraries"].get("torch")
            origins.add(f"{made['hardware']}, {result.config['precision']}, torch {torch}{commit}")
    return sorted(origins)

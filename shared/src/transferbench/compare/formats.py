"""A table as CSV, Markdown and LaTeX. In each, a name that a user chose stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from transferbench.compare.differences import Interval
from transferbench.report.results import as_text

Cell = str | int | float | Interval | None

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # They would extend a row's \\.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]

    @property
    def shown(self) -> list[list[str]]:
        return [list(map(show, row)) for row in self.rows]

    def transposed(self, corner: str) -> "Table":
        first, *others = _columns(self)
        rows = [[name, *cells] for name, cells in zip(self.header[1:], others, strict=True)]
        return Table(self.title, [corner, *map(show, first)], rows)


def show(cell: Cell) -> str:
    if isinstance(cell, Interval):
        ends = "too few seeds" if cell.low is None else f"{show(cell.low)} to {show(cell.high)}"
        return f"{show(cell.value)} ({ends})"
    if isinstance(cell, float):
        return f"{cell:z,.{3 if abs(cell) < 10 else 0}f}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else " ".join(cell.split())


def as_csv(table: Table) -> str:
    """Numbers keep their digits, and an interval takes three columns."""
    columns: list[list[object]] = []
    for name, cells in zip(table.header, _columns(table), strict=True):
        if any(isinstance(cell, Interval) for cell in cells):
            parts = zip(*(cell or (None,) * 3 for cell in cells), strict=True)
            ends = zip(("", " low", " high"), parts, strict=True)
            columns += [[name + suffix, *values] for suffix, values in ends]
        else:
            columns.append([name, *cells])
    text = io.StringIO()
    rows = zip(*columns, strict=True)
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def _columns(table: Table) -> list[list[Any]]:
    return [[row[place] for row in table.rows] for place in range(len(table.header))]


def as_markdown(table: Table) -> str:
    header = list(map(show, table.header))
    rows = [header, ["---"] * len(header), *table.shown]
    return "".join(markdown_line(map(markdown_text, row)) for row in rows)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def as_latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    lines = [
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\hline", line(list(map(show, table.header))), r"\hline"),
        *map(line, table.shown),
        *(r"\hline", r"\end{tabular}", ""),
    ]
    return "\n".join(lines)


WRITERS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}

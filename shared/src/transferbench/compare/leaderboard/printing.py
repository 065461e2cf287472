"""A leaderboard in the terminal and in Markdown."""

from collections import defaultdict
from typing import get_args

from rich.text import Text

from transferbench.compare.formats import markdown_line, markdown_text
from transferbench.compare.leaderboard.board import Entrant, Leaderboard
from transferbench.compare.leaderboard.grids import Cell, Grid, Heading, Role, Row, grids
from transferbench.report.terminal import plain_console

_STYLES = {-3: "bold red", -2: "red", -1: "red", 1: "blue", 2: "blue", 3: "bold blue"}
_VERDICTS = {
    "better": "Better than",
    "equivalent": "Equivalent to",
    "worse": "Worse than",
    "undecided": "Undecided against",
}
_OPPOSITES = {"better": "worse", "worse": "better"}


def print_board(board: Leaderboard) -> None:
    """It ends with the rank and the verdicts of each of the user's methods."""
    console = plain_console()
    heading = ": ".join(filter(None, [board.title, board.summary]))
    console.print(f"\n{heading}", style="bold", soft_wrap=True)
    for grid in grids(board):
        if grid.title:
            console.print(f"\n{grid.title}", style="bold", soft_wrap=True, end="")
        if grid.blocks:
            console.print(Text("\n").join(_fitting_lines(grid, console.width)), soft_wrap=True)
            console.print(grid.key, style="dim", soft_wrap=True)
        for note in grid.notes:
            console.print(note, soft_wrap=True)
    if board.has_yours:
        console.print("\n* marks your runs.", style="dim")
    for line in standings(board):
        console.print(line, soft_wrap=True)


def standings(board: Leaderboard) -> list[str]:
    """For each of the user's methods: its rank, and a line of verdicts for each division."""
    lines, duels = [], board.duels()
    if all(entrant.is_yours for entrant in board.ranked):
        lines.append("No published row is ranked here.")

    def verdicts(yours: Entrant, rivals: list[Entrant]) -> str:
        names: dict[str, list[str]] = defaultdict(list)
        for rival in (rival for rival in rivals if rival is not yours):
            verdict: str = (duels.get((yours, rival)) or duels[rival, yours]).verdict
            if (yours, rival) not in duels:
                verdict = _OPPOSITES.get(verdict, verdict)
            names[verdict].append(rival.name + " *" * rival.is_yours)
        return "".join(
            f" {words} {', '.join(names[key])}." for key, words in _VERDICTS.items() if key in names
        )

    for home in board.divisions:
        among = f" among the methods that see {home.sight}" if len(board.divisions) > 1 else ""
        for yours in (entrant for entrant in home.entrants if entrant.is_yours):
            rank = f"{yours.name} ranks {home.place(yours)} of {len(home.entrants)}"
            lines.append(f"{rank}{among if home.sight else ''}.{verdicts(yours, home.entrants)}")
            if yours.is_off:
                lines.append("  It adapted to no example, so this says nothing of its adapting.")
            lines += [
                f"  Beside those that see {other.sight or 'the least'}:"
                f"{verdicts(yours, other.entrants)}"
                for other in board.divisions
                if other is not home
            ]
    return lines


def _fitting_lines(grid: Grid, width: int) -> list[Text]:
    """One table where the terminal is wide enough, and otherwise the scores and then the rest."""
    whole = _lines(grid, get_args(Role))
    has_asides = any(heading.role == "aside" for heading in grid.headings)
    if max(line.cell_len for line in whole) <= width or not has_asides:
        return whole
    return [*_lines(grid, ("name", "score")), *_lines(grid, ("name", "aside"))]


def _lines(grid: Grid, roles: tuple[Role, ...]) -> list[Text]:
    """Laid out by hand, since no heading can span the columns of one of Rich's tables."""
    shown = {place: each for place, each in enumerate(grid.headings) if each.role in roles}

    def texts(row: Row) -> list[Text]:
        cells = [Text(str(cell), style=_STYLES.get(cell.shade, "")) for cell in row.cells]
        cells[_name_column(grid)].append(" *" * row.is_yours)
        return [cells[place] for place in shown]

    stacks = [_stacked(heading) for heading in shown.values()]
    header = [
        [Text(stack[-up] if up <= len(stack) else "", style="bold") for stack in stacks]
        for up in range(max(map(len, stacks)), 0, -1)
    ]
    blocks = {title: list(map(texts, rows)) for title, rows in grid.blocks.items()}
    columns = zip(*header, *(row for rows in blocks.values() for row in rows), strict=True)
    widths = [max(text.cell_len for text in column) for column in columns]

    def line(cells: list[Text]) -> Text:
        for cell, heading, width in zip(cells, shown.values(), widths, strict=True):
            cell.align("right" if heading.is_number else "left", width)
        return Text("  ").join(cells)

    lines = [Text(), *map(line, header)]
    for title, rows in blocks.items():
        lines += [Text(f"{title}:", style="italic")] if title else []
        lines += map(line, rows)
    return lines


def _stacked(heading: Heading) -> list[str]:
    """A task's name breaks at its first hyphen, so that its column is narrow."""
    if not heading.unit:
        return [heading.name]
    return [*heading.name.replace("-", "-\n", 1).splitlines(), heading.unit]


def as_markdown(grid: Grid) -> str:
    header = [f"{name} ({unit})" if unit else name for name, unit, *_ in grid.headings]
    lines = [markdown_line(map(markdown_text, header))]
    lines.append(markdown_line("---:" if each.is_number else "---" for each in grid.headings))
    for title, rows in grid.blocks.items():
        if title:
            texts = [""] * len(header)
            texts[_name_column(grid)] = f"**{markdown_text(title)}**"
            lines.append(markdown_line(texts))
        lines += [markdown_line(map(_markdown_cell, row.cells)) for row in rows]
    paragraphs = [f"**{markdown_text(grid.title)}**\n"] if grid.title else []
    paragraphs += ["".join(lines)] if grid.blocks else []
    prose = " ".join(filter(None, [grid.key, *grid.notes]))
    return "\n".join([*paragraphs, f"{markdown_text(prose)}\n"])


def _markdown_cell(cell: Cell) -> str:
    return markdown_text(str(cell))


def _name_column(grid: Grid) -> int:
    return next(place for place, heading in enumerate(grid.headings) if not heading.is_number)

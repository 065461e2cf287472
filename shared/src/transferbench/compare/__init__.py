"""`transferbench compare`: methods of all suites on one scale, from runs or published rows."""

import math
from collections.abc import Sequence
from pathlib import Path

from rich.table import Column

from transferbench.compare.comparison import Comparison
from transferbench.compare.differences import Finding
from transferbench.compare.inputs import read_inputs
from transferbench.compare.leaderboard.printing import print_board
from transferbench.compare.page import write_comparison
from transferbench.compare.tables import pairs
from transferbench.errors import UsageError
from transferbench.registry import Registry
from transferbench.report.summary import MOST_SERIES_DRAWN
from transferbench.report.terminal import plain_console, plain_table
from transferbench.storage.store import Store


def compare(
    folders: Sequence[Path],
    out: Path,
    registry: Registry,
    against: str | None = None,
    published: bool = False,
) -> None:
    if not folders and not published:
        raise UsageError("give a folder of runs to compare, or --published, or both.")
    _check_out(out, folders)
    comparison = Comparison(read_inputs(folders, registry, published), registry, against)
    write_comparison(comparison, out)
    for board in comparison.track_boards:
        print_board(board)
    if not comparison.track_boards and 0 < len(comparison.pairs) <= MOST_SERIES_DRAWN:
        _print_pairs(comparison)
    for line in (*comparison.headlines, *comparison.notes):
        if line not in comparison.published_notes:
            print(comparison.short(line))
    if count := len(comparison.published_notes):
        print(f"The page has {count} note(s) on published rows that are in no ranking.")
    print(f"Pairs:      {out / 'tables' / 'pairs.csv'}\nComparison: {out / 'report.html'}")


def _check_out(out: Path, folders: Sequence[Path]) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Give a folder.")
    is_input = any(out.resolve() == folder.resolve() for folder in folders)
    if is_input or (out / "results.csv").exists() or Store(out).folders():
        raise UsageError(
            f"--out {out} holds results, and the comparison would replace their report.html. "
            f"Give another folder, such as {out / 'comparison'}."
        )


def _print_pairs(comparison: Comparison) -> None:
    names = ("task", "method", "against", "seeds", "difference", "verdict")
    table = plain_table(*(Column(name, overflow="fold") for name in names))
    for pair, row in zip(comparison.pairs, pairs(comparison).shown, strict=True):
        experiment, variant, method, against, seeds, *_ = row
        finding = comparison.findings[pair]
        task = f"{experiment} {variant}".strip()
        table.add_row(task, method, against, seeds, _brief(finding), pair.verdict(finding))
    plain_console().print(table)


def _brief(finding: Finding) -> str:
    """The difference, with the reach of its interval if that is finite."""
    low, high = finding.ends
    reach = f" ± {(high - low) / 2:.3f}" if math.isfinite(high - low) else ""
    return f"{finding.difference.value:+z.3f}{reach}"

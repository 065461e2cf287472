"""The table that ends a run."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from transferbench.report.summary import INTERVAL_NOTE, MOST_SERIES_DRAWN, Section


def print_summary(sections: list[Section]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for section in sections:
        headers = ["seeds", *(f"{split} {metric}" for metric, split in section.main_columns)]
        table = Table(
            Column("method", overflow="fold"),
            *(Column(header, justify="right", overflow="fold") for header in headers),
            Column("train s", justify="right"),
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
        )
        for series in section.series[:MOST_SERIES_DRAWN]:
            cells = map(series.cell, section.main_columns)
            table.add_row(series.name, series.seeds, *cells, series.mean_cost("train_seconds"))
        console.print(f"\n{section.title}", style="bold", soft_wrap=True)
        console.print(section.config["report"]["summary"], soft_wrap=True)
        console.print(table)
        if (hidden := len(section.series) - MOST_SERIES_DRAWN) > 0:
            console.print(f"The report has {hidden:,} more rows, which are too many for figures.")
        for name, result in section.failures:
            cause = str(result.error).strip().splitlines()[-1]
            console.print(f"failed: {name}: {cause}", style="red", soft_wrap=True)
    console.print(INTERVAL_NOTE, style="dim", soft_wrap=True)

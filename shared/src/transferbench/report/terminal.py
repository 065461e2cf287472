"""The table that ends a run."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from transferbench.report import results
from transferbench.report.summary import INTERVAL_NOTE, MOST_SERIES_DRAWN, Section

_MOST_FURTHER_SHIFTS = 2  # More columns would not fit a terminal of 80 characters.


def print_summary(sections: list[Section], published: list[list[Section]]) -> None:
    """`published` has, for each section, the published ones on the same task and budget."""
    console = plain_console()
    for section, matches in zip(sections, published, strict=True):
        console.print(f"\n{section.title}", style="bold", soft_wrap=True)
        console.print(section.config["report"]["summary"], soft_wrap=True)
        console.print(_scores(section))
        if (hidden := len(section.series) - MOST_SERIES_DRAWN) > 0:
            console.print(f"The report has {hidden:,} more rows, which are too many for figures.")
        if left_out := _further_shifts(section)[_MOST_FURTHER_SHIFTS:]:
            splits = ", ".join(split for _, split in left_out)
            console.print(f"The report also has {splits}.", soft_wrap=True)
        for name, result in section.failures:
            cause = str(result.error).strip().splitlines()[-1]
            console.print(f"failed: {name}: {cause}", style="red", soft_wrap=True)
        for match in matches:
            heading = f"Published, on the same task and budget: {match.config['experiment']}"
            console.print(heading, soft_wrap=True)
            console.print(_scores(match))
    console.print(INTERVAL_NOTE, style="dim", soft_wrap=True)
    if any(published):
        console.print("For verdicts: transferbench compare DIR --published", style="dim")


def plain_console() -> Console:
    """One that prints users' names as they are."""
    return Console(markup=False, highlight=False, emoji=False)


def plain_table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _further_shifts(section: Section) -> list[results.Column]:
    """The main metric on each `shifted-NAME`, the split of a second or later test domain."""
    main = section.main_columns
    others = (column for column in section.columns if column not in main)
    return [
        (metric, split)
        for metric, split in others
        if metric == main[0][0] and split.startswith("shifted-")
    ]


def _scores(section: Section) -> Table:
    columns = section.main_columns + _further_shifts(section)[:_MOST_FURTHER_SHIFTS]
    headers = ["seeds", *(f"{split} {metric}" for metric, split in columns)]
    table = plain_table(
        Column("method", overflow="fold"),
        *(Column(header, justify="right", overflow="fold") for header in headers),
        Column("train s", justify="right"),
    )
    for series in section.series[:MOST_SERIES_DRAWN]:
        cells = map(series.cell, columns)
        table.add_row(series.name, series.seeds, *cells, series.mean_cost("train_seconds"))
    return table

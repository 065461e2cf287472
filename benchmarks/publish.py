"""Add finished runs to `benchmarks/results`, and rewrite the docs' tables and figure from it.

    python benchmarks/publish.py [RUNS...]

New rows replace those of the same experiment, preset, method, variant, model and seed. Of a run's
earlier evaluations, only the main metric's learning curves are kept. In a page, a table stands
between `<!-- end -->` and one of these:

    <!-- results PRESET EXPERIMENT[,EXPERIMENT] METRIC:SPLIT... -->
    <!-- claims SUITE -->

`EXPERIMENT/PATTERN` takes the variants that match a shell pattern, and `EXPERIMENT/` the default.
"""

import base64
import re
import sys
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from transferbench.compare.comparison import Comparison
from transferbench.compare.figures import overview
from transferbench.compare.formats import Cell, Table, as_markdown
from transferbench.compare.inputs import read_inputs
from transferbench.registry import discover
from transferbench.report.results import Result, in_order, write_csv
from transferbench.report.summary import MAIN_SPLITS
from transferbench.storage.files import write_json, write_text

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGES = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))

_BLOCK = re.compile(r"(<!-- (results|claims) (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_IDENTITY = ("suite", "experiment", "preset", "method", "variant", "model", "seed")


def add_runs(folders: list[Path]) -> None:
    old, new = (read_inputs(own, discover()) for own in ([RESULTS], folders))
    runs = {tuple(own.config[k] for k in _IDENTITY): own for own in (*old.results, *new.results)}
    task_ids = old.task_ids | new.task_ids
    for suite in {own.config["suite"] for own in new.results}:
        results = in_order([own for own in runs.values() if own.config["suite"] == suite])
        write_csv(RESULTS / suite / "results.csv", list(map(thinned, results)))
        ids = sorted({own.config["config_id"] for own in results} & task_ids.keys())
        write_json(RESULTS / suite / "tasks.json", {"task_ids": {k: task_ids[k] for k in ids}})


def thinned(result: Result) -> Result:
    last = max((own["step"] for own in result.records), default=0)
    main = result.config["report"]["metrics"][:1]
    kept = [
        own
        for own in result.records
        if own["step"] == last or (own["metric"] in main and own["split"] in MAIN_SPLITS)
    ]
    return replace(result, records=kept)


def published() -> Comparison:
    registry = discover()
    return Comparison(read_inputs([RESULTS], registry), registry)


def with_tables(page: str, comparison: Comparison) -> str:
    def block(match: re.Match[str]) -> str:
        opening, kind, arguments, closing = match.groups()
        build = _results if kind == "results" else _claims
        return opening + as_markdown(build(comparison, *arguments.split())) + closing

    return _BLOCK.sub(block, page)


def _results(comparison: Comparison, preset: str, names: str, *columns: str) -> Table:
    pairs = [(metric, split) for own in columns for metric, _, split in [own.partition(":")]]
    experiments, rows = names.split(","), []
    sections = [own for own in comparison.sections if own.config["preset"] == preset]
    for name, slash, pattern in (own.partition("/") for own in experiments):
        (section,) = (own for own in sections if own.config["experiment"] == name)
        for series in section.series:
            if slash and not fnmatchcase(series.config["variant"], pattern):
                continue
            row: list[Cell] = [name, series.name, series.seeds, *map(series.cell, pairs)]
            rows.append(row[len(experiments) == 1 :])
    header = ["experiment", "method", "seeds", *(f"{split} {metric}" for metric, split in pairs)]
    return Table("", header[len(experiments) == 1 :], rows)


def _claims(comparison: Comparison, suite: str, *_: str) -> Table:
    rows: list[list[Cell]] = [[*own[1:]] for own in comparison.claims if own.suite == suite]
    return Table("", ["claim", "verdict", "evidence"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        add_runs(list(map(Path, sys.argv[1:])))
    current = published()
    for path in PAGES:
        write_text(path, with_tables(path.read_text(encoding="utf-8"), current))
    for picture in overview(current):
        svg = base64.b64decode(picture.address.partition(",")[2]).decode()
        write_text(ROOT / "docs" / "comparison.svg", svg)

"""Add finished runs to `benchmarks/results`, and recompute all that rests on its rows.

    python benchmarks/publish.py [RUNS...]

That is each claim's verdict and figures in `claims.yaml`, the docs' tables, and the README's
figure. Runs replace the rows of the same experiment, preset, method, variant and model, except for
other seeds of the same configuration. Of a run's earlier evaluations, only the main metric's
learning curves are kept, and of a track's many runs not even those. In a page, a table stands
between one of these and `<!-- end -->`:

    <!-- results PRESET[@STEPS] EXPERIMENT[,EXPERIMENT] METRIC:SPLIT... -->
    <!-- claims SUITE -->
    <!-- leaderboard TRACK -->

`EXPERIMENT/PATTERN` takes the variants that match a shell pattern, and `EXPERIMENT/` the default.
`@STEPS` chooses among the budgets at which an experiment has rows. A method that reports none of
the metrics gets no row.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

import yaml

from transferbench.compare.claims import CLAIMS_FILE
from transferbench.compare.comparison import Comparison
from transferbench.compare.contenders import Pool
from transferbench.compare.figures import overview
from transferbench.compare.formats import Cell, Table, as_markdown
from transferbench.compare.inputs import read_inputs
from transferbench.compare.leaderboard import published_figure, published_markdown
from transferbench.errors import UsageError
from transferbench.planning.identity import write_identities
from transferbench.registry import PresetName, discover
from transferbench.report.labels import placed
from transferbench.report.results import Result, identities_of, write_csv
from transferbench.report.sources import read_rows
from transferbench.report.summary import MAIN_SPLITS
from transferbench.storage.files import write_text
from transferbench.storage.store import slug

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGES = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
FIGURE = ROOT / "docs" / "comparison.svg"

_BLOCK = re.compile(r"(<!-- (results|claims|leaderboard) (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_ROW_NAMES = ("experiment", "preset", "method", "variant", "model")
_CLAIMS_HEADING = (
    "# benchmarks/publish.py computes verdict, evidence, seeds_needed and figures from the rows.\n"
    "# docs/compare.md describes the other keys.\n"
)


def add_runs(folders: list[Path], results: Path = RESULTS) -> None:
    registry = discover()
    added = read_inputs(folders, registry).results
    if any(result.is_repeat for result in added):
        raise UsageError("the folders have different scores for one seed. Publish one of them.")
    if len(identities_of(added)) < len({result.config["config_id"] for result in added}):
        raise UsageError("rows cannot be published without their identities.json.")
    for suite in sorted({result.config["suite"] for result in added}):
        folder = results / slug(suite)
        new = [result for result in added if result.config["suite"] == suite]
        old = read_rows(folder) if (folder / "results.csv").exists() else []
        kept = placed([*_not_replaced(old, new), *new], registry)
        _warn_of_lost_seeds(old, kept)
        write_csv(folder / "results.csv", list(map(thinned, kept)))
        # Brought up to date, an identity has no setting that names a path on this machine.
        identities = {key: value.updated(registry) for key, value in identities_of(new).items()}
        write_identities(folder, identities_of(kept) | identities)


def _not_replaced(old: list[Result], new: list[Result]) -> list[Result]:
    def values(result: Result, *more: str) -> tuple[Any, ...]:
        return tuple(result.config[name] for name in (*_ROW_NAMES, *more))

    names = {values(result) for result in new}
    configurations = {values(result, "config_id") for result in new}
    runs = {values(result, "config_id", "seed") for result in new}
    return [
        result
        for result in old
        if values(result) not in names or values(result, "config_id") in configurations
        if values(result, "config_id", "seed") not in runs
    ]


def _warn_of_lost_seeds(old: list[Result], kept: list[Result]) -> None:
    """Further seeds that differ in any way, even in their device, replace the earlier ones."""

    def seeds(results: list[Result]) -> dict[str, set[int]]:
        found = defaultdict(set)
        for result in results:
            names = filter(None, (result.config[name] for name in _ROW_NAMES))
            found[" ".join(names)].add(result.config["seed"])
        return found

    remaining = seeds(kept)
    for name, before in seeds(old).items():
        if lost := sorted(before - remaining[name]):
            print(
                f"warning: {name} loses the published seeds {lost}, since the new runs have "
                "another configuration. Run those seeds with it too.",
                file=sys.stderr,
            )


def thinned(result: Result) -> Result:
    last = max((record["step"] for record in result.records), default=0)
    reported = {record["metric"] for record in result.records}
    main = [metric for metric in result.config["report"]["metrics"] if metric in reported][:1]
    is_of_track = result.config["preset"] not in get_args(PresetName)
    curves = set() if is_of_track else {(metric, split) for metric in main for split in MAIN_SPLITS}
    kept = [
        record
        for record in result.records
        if record["step"] == last or (record["metric"], record["split"]) in curves
    ]
    return replace(result, records=kept)


def published() -> Comparison:
    registry = discover()
    return Comparison(read_inputs([RESULTS], registry), registry)


def claims_text(comparison: Comparison, suite: str) -> str:
    """The suite's `claims.yaml`."""
    entries = (judged.entry() for judged in comparison.claims if judged.claim.suite == suite)
    style: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "default_flow_style": None}
    texts = (yaml.safe_dump([entry], width=1000, **style) for entry in entries)
    return "\n".join([_CLAIMS_HEADING, *texts])


def with_tables(page: str, comparison: Comparison) -> str:
    def block(match: re.Match[str]) -> str:
        opening, kind, arguments, closing = match.groups()
        builders: dict[str, Callable[..., str]] = {
            "results": _results,
            "claims": _claims,
            "leaderboard": _leaderboard,
        }
        return opening + builders[kind](comparison, *arguments.split()) + closing

    return _BLOCK.sub(block, page)


def _results(comparison: Comparison, preset: str, names: str, *asked: str) -> str:
    columns = [(metric, split) for metric, split in (text.split(":") for text in asked)]
    header = ["experiment", "method", "seeds", *(f"{split} {metric}" for metric, split in columns)]
    experiments, rows = names.split(","), []
    sections = [
        section
        for section in comparison.sections
        if preset in (section.config["preset"], "{preset}@{budget}".format_map(section.config))
    ]
    for name, slash, pattern in (experiment.partition("/") for experiment in experiments):
        (section,) = (section for section in sections if section.config["experiment"] == name)
        for series in section.series:
            if slash and not fnmatchcase(series.config["variant"], pattern):
                continue
            if series.done and not any(map(series.finals, columns)):
                continue
            row: list[Cell] = [name, series.name, series.seeds, *map(series.cell, columns)]
            rows.append(row[len(experiments) == 1 :])
    return as_markdown(Table("", header[len(experiments) == 1 :], rows))


def _claims(comparison: Comparison, suite: str) -> str:
    rows: list[list[Cell]] = [
        [judged.claim.claim, judged.verdict, judged.evidence]
        for judged in comparison.claims
        if judged.claim.suite == suite
    ]
    return as_markdown(Table("", ["claim", "verdict", "evidence"], rows))


def _leaderboard(comparison: Comparison, track: str) -> str:
    return published_markdown(track, comparison.registry)


def figure(comparison: Comparison) -> str:
    """The README's, as SVG: the `control` track or, while its version has no rows, one task set."""
    if leaderboard := published_figure("control", comparison.registry):
        return leaderboard
    widest = {ranking.pool: ranking for ranking in comparison.widest_rankings}
    (picture,) = overview(comparison, [widest[Pool("rl", "standard", "")]])
    return picture.svg


def main(folders: list[Path]) -> None:
    if folders:
        add_runs(folders)
    comparison = published()
    for path in RESULTS.glob(f"*/{CLAIMS_FILE}"):
        write_text(path, claims_text(comparison, path.parent.name))
    for path in PAGES:
        write_text(path, with_tables(path.read_text(encoding="utf-8"), comparison))
    write_text(FIGURE, figure(comparison))


if __name__ == "__main__":
    try:
        main(list(map(Path, sys.argv[1:])))
    except UsageError as error:
        sys.exit(f"error: {error}")

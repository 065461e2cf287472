"""The comparison's tables, as data."""

from collections import defaultdict
from typing import get_args

from transferbench.compare.aggregates import Interval
from transferbench.compare.comparison import Comparison
from transferbench.compare.formats import Cell, Table
from transferbench.registry import Mechanism


def tables(comparison: Comparison) -> dict[str, Table]:
    """By file name. A table without rows is left out."""
    found = {
        "mechanisms": _mechanisms(comparison),
        "aggregates": _aggregates(comparison),
        "methods": _methods(comparison),
        "scales": _scales(comparison),
        "claims": Table(
            "The papers' claims",
            ["suite", "claim", "verdict", "evidence"],
            [list(claim) for claim in comparison.claims],
        ),
    }
    return {name: table for name, table in found.items() if table.rows}


def _mechanisms(comparison: Comparison) -> Table:
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pool, standings in comparison.standings.items():
        for own in standings:
            if not own.is_baseline:
                mechanism = comparison.entry(pool.suite, own.method).mechanism
                cells[mechanism][str(pool)].append(f"{own.method} {own.gain.value:+.2f}")
    pools = [str(p) for p in comparison.standings if any(str(p) in own for own in cells.values())]
    rows: list[list[Cell]] = [
        [mechanism, *(", ".join(cells[mechanism][pool]) or None for pool in pools)]
        for mechanism in get_args(Mechanism)
        if mechanism in cells
    ]
    return Table("Gain by mechanism and domain", ["mechanism", *pools], rows)


def _aggregates(comparison: Comparison) -> Table:
    header = ["suite", "method", "tasks", "runs", "shifted IQM", "gain", "P(improvement)"]
    rows: list[list[Cell]] = []
    for pool, standings in comparison.standings.items():
        for own in standings:
            names = ", ".join(contender.arena.name for contender, _ in own.pairs)
            against: list[Interval | None] = (
                [None] * 2 if own.is_baseline else [own.gain, own.improvement]
            )
            rows.append(
                [str(pool), own.method, names, sum(map(len, own.strata)), own.score, *against]
            )
    return Table("Aggregates over tasks", header, rows)


def _methods(comparison: Comparison) -> Table:
    header = [
        *("suite", "experiment", "budget", "method", "seeds", "source", "shifted", "drop", "gain"),
        *("needs at test time", "train seconds", "test seconds"),
    ]
    rows: list[list[Cell]] = []
    for own in comparison.contenders:
        arena, base = own.arena, comparison.baseline(own)
        source, shifted = float(own.source.mean()), float(own.shifted.mean())
        gain = None if base in (None, own) or not base else shifted - float(base.shifted.mean())
        rows.append(
            [
                *(str(arena.pool), arena.experiment, arena.budget, own.series.name),
                *(own.series.seeds, source, shifted, source - shifted, gain),
                comparison.entry(arena.pool.suite, own.method).needs or None,
                *(own.cost("train_seconds"), own.cost("test_seconds")),
            ]
        )
    return Table("Every method on every task, as means over seeds", header, rows)


def _scales(comparison: Comparison) -> Table:
    used = dict.fromkeys((own.series.config["task"], own.scale) for own in comparison.contenders)
    rows: list[list[Cell]] = [
        [task, scale.metric, float(scale.low), float(scale.high), scale.reason]
        for task, scale in used
    ]
    return Table("What 0 and 1 stand for", ["task", "metric", "low", "high", "reason"], rows)

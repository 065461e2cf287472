"""The comparison's tables, as data."""

from collections import Counter, defaultdict
from typing import get_args

from transferbench.compare import aggregates
from transferbench.compare.comparison import Comparison
from transferbench.compare.contenders import Contender
from transferbench.compare.formats import Cell, Table
from transferbench.compare.rankings import Contest
from transferbench.registry import Mechanism

PAIR_COLUMNS = (
    *("experiment", "variant", "method", "against", "seeds"),
    *("difference", "low", "high", "p", "verdict", "seeds_needed"),
)
_DETAILS = {"suite": "suite", "preset": "preset", "model": "model", "steps": "budget"}


def tables(comparison: Comparison) -> dict[str, Table]:
    """By file name."""
    claims: list[list[Cell]] = [
        [judged.claim.suite, judged.claim.claim, judged.verdict, judged.evidence]
        for judged in comparison.claims
    ]
    return {
        "pairs": pairs(comparison),
        "mechanisms": _mechanisms(comparison),
        "aggregates": _aggregates(comparison),
        "methods": _methods(comparison),
        "scales": _scales(comparison),
        "claims": Table("The papers' claims", ["suite", "claim", "verdict", "evidence"], claims),
    }


def pairs(comparison: Comparison) -> Table:
    variants = _variants([pair.contenders[0] for pair in comparison.pairs])
    rivals = Counter(pair.contenders for pair in comparison.pairs)
    rows: list[list[Cell]] = []
    for pair in comparison.pairs:
        (contender,), (baseline,), finding = (
            pair.contenders,
            pair.baselines,
            comparison.findings[pair],
        )
        is_plain = rivals[pair.contenders] == 1 and set(baseline.variant) <= set(contender.variant)
        rows.append(
            [
                *(contender.experiment, variants[contender], contender.method),
                baseline.method if is_plain and not baseline.is_repeat else baseline.series.name,
                finding.difference.seeds,
                *(finding.interval or [None] * 3),
                *(finding.p, pair.verdict(finding), finding.seeds_needed),
            ]
        )
    return Table("Each method against its baseline, task by task", list(PAIR_COLUMNS), rows)


def _variants(contenders: list[Contender]) -> dict[Contender, str]:
    """Each one's variant, and whatever else tells it from those of the same experiment."""
    experiments: dict[str, list[Contender]] = defaultdict(list)
    for contender in contenders:
        experiments[contender.experiment].append(contender)
    variants = {}
    for group in experiments.values():
        details: list[tuple[str, ...]] = [()] * len(group)
        for name, key in _DETAILS.items():
            values = (f"{name}={contender.series.config[key]}" for contender in group)
            longer = [(*words, value) for words, value in zip(details, values, strict=True)]
            if len(set(longer)) > len(set(details)):
                details = longer
        for contender, words in zip(group, details, strict=True):
            # A series' name is the method, the variant, and a remark if it has a namesake.
            variant = contender.series.name.removeprefix(contender.method).strip()
            variants[contender] = " ".join(filter(None, [variant, contender.task_label, *words]))
    return variants


def _judged(comparison: Comparison, contest: Contest) -> list[Cell]:
    if contest.is_baseline:
        return [None, "baseline", None]
    finding = comparison.findings[contest]
    return [finding.interval, contest.verdict(finding), finding.seeds_needed]


def _mechanisms(comparison: Comparison) -> Table:
    """A column for each ranking, so that the gains in it are on the same tasks."""
    cells: list[dict[str, list[str]]] = []
    for ranking in comparison.rankings:
        cells.append(defaultdict(list))
        for name, contest in ranking.challengers.items():
            mechanism = comparison.entry(ranking.pool.suite, contest.method).mechanism
            gain = comparison.findings[contest].difference.value
            cells[-1][mechanism].append(f"{name} {gain:+z.2f}")
    uses = Counter(ranking.pool for ranking in comparison.rankings)
    header = [r.title if uses[r.pool] > 1 else str(r.pool) for r in comparison.rankings]
    rows: list[list[Cell]] = [
        [mechanism, *(", ".join(column.get(mechanism, ())) or None for column in cells)]
        for mechanism in get_args(Mechanism)
        if any(mechanism in column for column in cells)
    ]
    return Table("Gain by mechanism and domain", ["mechanism", *header], rows)


def _aggregates(comparison: Comparison) -> Table:
    header = [
        *("suite", "method", "tasks", "runs", "shifted IQM", "P(improvement)"),
        *("rank", "shifted", "against", "gain", "verdict", "seeds_needed"),
    ]
    rows: list[list[Cell]] = []
    for ranking in comparison.rankings:
        baseline = aggregates.strata(ranking.baselines)
        for name, contest in ranking.entrants.items():
            strata = aggregates.strata(contest.contenders)
            chance = aggregates.probability_of_improvement
            rows.append(
                [
                    *(str(ranking.pool), name, ", ".join(ranking.tasks), sum(map(len, strata))),
                    aggregates.interquartile_mean(strata),
                    None if contest.is_baseline else chance(strata, baseline),
                    *(ranking.place(name), contest.score, ranking.against),
                    *_judged(comparison, contest),
                ]
            )
    return Table("Aggregates over tasks", header, rows)


def _methods(comparison: Comparison) -> Table:
    header = [
        *("suite", "experiment", "budget", "method", "seeds", "source", "shifted", "drop", "gain"),
        *("needs at test time", "train seconds", "test seconds"),
    ]
    differences = defaultdict(list)
    for pair in comparison.pairs:
        differences[pair.contenders[0]].append(comparison.findings[pair].difference.value)
    rows: list[list[Cell]] = []
    for contender in comparison.contenders:
        pool, shifted = contender.testbed.pool, contender.shifted.mean
        source = contender.source.mean if contender.source.scores else None
        rows.append(
            [
                *(str(pool), f"{contender.experiment} {contender.task_label}".strip()),
                *(contender.testbed.budget, contender.series.name, contender.series.seeds),
                *(source, shifted, None if source is None else source - shifted),
                differences[contender][0] if len(differences[contender]) == 1 else None,
                comparison.entry(pool.suite, contender.method).needs or None,
                *(contender.cost("train_seconds"), contender.cost("test_seconds")),
            ]
        )
    return Table("Every method on every task, as means over seeds", header, rows)


def _scales(comparison: Comparison) -> Table:
    used = dict.fromkeys((c.series.config["task"], c.testbed.scale) for c in comparison.contenders)
    header = ["task", "metric", "low", "high", "reason", "margin"]
    rows: list[list[Cell]] = [
        [task, s.metric, float(s.low), float(s.high), s.reason, s.margin and float(s.margin)]
        for task, s in used
    ]
    return Table("What 0 and 1 stand for", header, rows)

"""A paper's claims as data, and their verdicts as computed from rows.

docs/compare.md describes the file.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from transferbench.compare.differences import (
    Difference,
    Finding,
    Sample,
    judge_together,
    mean_difference,
    mean_score,
)
from transferbench.configs import load_yaml
from transferbench.errors import UsageError, unknown
from transferbench.report.results import Result
from transferbench.storage.store import DONE

CLAIMS_FILE = "claims.yaml"
COMPUTED_KEYS = ("verdict", "evidence", "seeds_needed", "figures")

Outcome = Literal["holds", "does not hold", "undecided", "not tested"]

_EXPECTATIONS = ("higher", "lower", "equal", "not higher", "not lower")
_MOST_TESTS = 1000
_MOST_QUOTED = 3


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Names one final score of one configuration's seeds."""

    experiment: str
    preset: str = "standard"
    method: str
    variant: str = ""
    split: str
    metric: str


class Test(NamedTuple):
    """That `rows` are as expected, beside other rows or a fixed value."""

    rows: Rows
    against: Rows | float
    expect: str
    margin: float | None

    def __str__(self) -> str:
        labels = asdict(self.rows)
        other = (
            f"{self.against:g}"
            if isinstance(self.against, float)
            else " ".join(
                value for name, value in asdict(self.against).items() if value != labels[name]
            )
        )
        rows = self.rows
        name = f"{rows.method} {rows.variant}".strip()
        where = rows.experiment + ("" if rows.preset == Rows.preset else f" ({rows.preset})")
        return f"{where}, {name}, {rows.split} {rows.metric}, minus {other}"

    def outcome(self, finding: Finding | None) -> Outcome:
        if finding is None:
            return "not tested"
        (low, high), margin = finding.ends, self.margin or 0
        if self.expect == "equal":
            if finding.verdict == "equivalent":
                return "holds"
            return "does not hold" if low > margin or high < -margin else "undecided"
        if self.expect.endswith("lower"):
            low, high = -high, -low
        # A lead that is surely smaller than the margin is none.
        if high >= margin and low <= 0:
            return "undecided"
        leads = high >= margin
        return "holds" if leads != self.expect.startswith("not") else "does not hold"

    def seeds_needed(self, finding: Finding) -> int | None:
        """For either outcome, if the difference and its spread are as estimated."""
        value, margin = finding.difference.value or 0, self.margin or 0
        lead = -value if self.expect.endswith("lower") else value
        gap = abs(abs(value) - margin) if self.expect == "equal" else max(lead, margin - lead)
        return finding.difference.seeds_to_clear(gap, finding.comparisons)


class Contrast(NamedTuple):
    """It holds if `at_least` this many of its tests do."""

    tests: list[Test]
    at_least: int


class Claim(NamedTuple):
    """It holds if all of its contrasts do. `stated` is its entry in the file."""

    suite: str
    claim: str
    contrasts: list[Contrast]
    stated: dict[str, Any]


@dataclass(frozen=True)
class Judgement:
    """`findings` has each test whose rows exist."""

    claim: Claim
    findings: Mapping[Test, Finding]

    @property
    def outcomes(self) -> dict[Test, Outcome]:
        tests = (test for contrast in self.claim.contrasts for test in contrast.tests)
        return {test: test.outcome(self.findings.get(test)) for test in tests}

    @property
    def verdict(self) -> str:
        if not self.claim.contrasts:  # Format 1 had only words.
            return f"{self.claim.stated['verdict']} (stated, not computed)"
        if not self.findings:
            return "not tested"
        outcomes, hold = self.outcomes, True
        for tests, at_least in self.claim.contrasts:
            counts = Counter(outcomes[test] for test in tests)
            if len(tests) - counts["does not hold"] < at_least:
                return "does not hold"
            hold &= counts["holds"] >= at_least
        return "holds" if hold else "undecided"

    @property
    def seeds_needed(self) -> int | None:
        """For an undecided claim, the seeds that would probably decide all its open tests."""
        if self.verdict != "undecided":
            return None
        needed = [
            test.seeds_needed(self.findings[test]) if outcome == "undecided" else None
            for test, outcome in self.outcomes.items()
            if outcome in ("undecided", "not tested")
        ]
        return max(filter(None, needed)) if all(needed) else None

    @property
    def evidence(self) -> str:
        """All the tests if they are few, or else a tally and some that share the verdict."""
        if not self.claim.contrasts:
            return str(self.claim.stated.get("evidence", ""))
        outcomes, sentences = self.outcomes, []
        quoted = list(outcomes)
        if len(outcomes) > _MOST_QUOTED:
            tally = ", ".join(f"{key} in {n}" for key, n in Counter(outcomes.values()).items())
            sentences.append(f"Of {len(outcomes)} tests: {tally}")
            deciding = [test for test in outcomes if outcomes[test] == self.verdict]
            quoted = (deciding or quoted)[:1]
        sentences += [f"{test}: {_figure(self.findings.get(test))}" for test in quoted]
        if needed := self.seeds_needed:
            sentences.append(f"Deciding all would take about {needed:,} seeds")
        return ". ".join(sentences) + "."

    def entry(self) -> dict[str, Any]:
        """As stated, with everything that is computed brought up to date."""
        entry = {key: value for key, value in self.claim.stated.items() if key not in COMPUTED_KEYS}
        figures = []
        for test, outcome in self.outcomes.items():
            figure: dict[str, Any] = {"test": str(test), "outcome": outcome}
            if finding := self.findings.get(test):
                low, high = finding.ends
                numbers = {"difference": finding.difference.value, "low": low, "high": high}
                figure["seeds"] = finding.difference.seeds
                figure |= {
                    k: v and float(f"{v:.4g}") for k, v in (numbers | {"p": finding.p}).items()
                }
            figures.append(figure)
        computed = self.verdict, self.evidence, self.seeds_needed, figures
        return entry | dict(zip(COMPUTED_KEYS, computed, strict=True))


def judge_claims(path: Path, results: list[Result]) -> list[Judgement]:
    """The claims in the file at `path`. A claim's tests are corrected together."""
    judgements = []
    for claim in read_claims(path):
        suite = [result for result in results if result.config["suite"] == claim.suite]
        tests = dict.fromkeys(test for contrast in claim.contrasts for test in contrast.tests)
        try:
            found = {test: value for test in tests if (value := _difference(test, suite))}
        except UsageError as error:
            raise UsageError(f"{path}, {claim.claim!r}: {error}") from None
        findings = judge_together([(value, test.margin) for test, value in found.items()])
        judgements.append(Judgement(claim, dict(zip(found, findings, strict=True))))
    return judgements


def _difference(test: Test, results: list[Result]) -> Difference | None:
    runs, sample = _select(test.rows, results)
    if isinstance(test.against, float):
        return mean_score([sample.scaled(test.against, 1)]) if sample.scores else None
    other_runs, other = _select(test.against, results)
    if not (sample.scores and other.scores):
        return None
    if len({(run.task_id, run.config["budget"]) for run in (*runs, *other_runs)}) > 1:
        raise UsageError(f"the two sides of `{test}` differ in task, data or budget.")
    return mean_difference([(sample, other)])


def _select(rows: Rows, results: list[Result]) -> tuple[list[Result], Sample]:
    labels, column = asdict(rows), (rows.metric, rows.split)
    names = labels.keys() - {"metric", "split"}
    runs = [run for run in results if all(run.config[name] == labels[name] for name in names)]
    if len(ids := sorted({run.config["config_id"] for run in runs})) > 1:
        raise UsageError(f"{rows.method} ran {rows.experiment} in several ways: {', '.join(ids)}.")
    done = [run for run in runs if run.status == DONE]
    scores = {run.config["seed"]: run.finals[column] for run in done if column in run.finals}
    return runs, Sample(scores, len(runs) - len(done))


def _figure(finding: Finding | None) -> str:
    if finding is None or finding.difference.value is None:
        return "no rows"
    value, (low, high) = finding.difference.value, finding.ends
    digits = 1 if abs(value) >= 2 else 3
    if finding.difference.error is None:
        return f"{value:+z.{digits}f} (too few seeds)"
    return f"{value:+z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def read_claims(path: Path) -> list[Claim]:
    entries = load_yaml(path.read_bytes(), str(path)) or []
    if not isinstance(entries, list):
        raise UsageError(f"{path} must be a list of claims.")
    claims = []
    for number, entry in enumerate(entries, start=1):
        try:
            is_typed = isinstance(entry, dict) and "verdict" in entry and "contrasts" not in entry
            required = ("suite", "claim") if is_typed else ("suite", "claim", "contrasts")
            _check_keys(entry, required, COMPUTED_KEYS)
            contrasts = [] if is_typed else list(map(_contrast, _listed(entry["contrasts"])))
        except UsageError as error:
            raise UsageError(f"{path}, claim {number}: {error}") from None
        claims.append(Claim(str(entry["suite"]), str(entry["claim"]), contrasts, entry))
    return claims


def _contrast(entry: Any) -> Contrast:
    _check_keys(entry, ("rows", "against", "expect"), ("margin", "at_least"))
    expect, margin, against = str(entry["expect"]), entry.get("margin"), entry["against"]
    if expect not in _EXPECTATIONS:
        raise unknown("expectation", expect, _EXPECTATIONS)
    if not (_is_number(margin) and margin > 0) and (margin is not None or expect == "equal"):
        raise UsageError(f"the margin must be a number above 0, not {margin!r}.")
    labels = tuple(field.name for field in fields(Rows))
    _check_keys(entry["rows"], ("experiment", "method", "split", "metric"), labels)
    if not _is_number(against):
        _check_keys(against, (), labels)
    tests = []
    for chosen in _combinations(entry["rows"]):
        rows = Rows(**chosen)
        others: list[Rows | float] = (
            [float(against)]
            if _is_number(against)
            else [replace(rows, **changes) for changes in _combinations(against)]
        )
        if rows in others:
            raise UsageError("`against` must differ from `rows` in some label.")
        tests += [Test(rows, other, expect, margin) for other in others]
        if len(tests) > _MOST_TESTS:
            raise UsageError(f"a contrast may stand for at most {_MOST_TESTS:,} tests.")
    at_least = entry.get("at_least", len(tests))
    if at_least not in range(1, len(tests) + 1):
        raise UsageError(f"at_least must be from 1 to {len(tests)}, not {at_least!r}.")
    return Contrast(tests, at_least)


def _combinations(labels: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A list stands for each of its values."""
    choices = ([str(value or "") for value in _listed(values)] for values in labels.values())
    return (dict(zip(labels, chosen, strict=True)) for chosen in product(*choices))


def _listed(value: Any) -> list[Any]:
    if value == []:
        raise UsageError("a list is empty.")
    return value if isinstance(value, list) else [value]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _check_keys(entry: Any, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    if not isinstance(entry, dict):
        raise UsageError(f"{str(entry)[:40]!r} must be lines of the form `key: value`.")
    for key in entry:
        if key not in (*required, *optional):
            raise unknown("key", str(key), (*required, *optional))
    if missing := [key for key in required if key not in entry]:
        raise UsageError(f"{missing[0]!r} is missing.")

"""Computes the verdict on each claim from the rows that it names."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from transferbench.compare.claims import COMPUTED_KEYS, Claim, Rows, Test, read_claims
from transferbench.compare.differences import (
    Difference,
    Finding,
    Sample,
    judge_together,
    mean_difference,
    standard_error,
)
from transferbench.errors import UsageError
from transferbench.report.results import Result
from transferbench.storage.store import DONE

Outcome = Literal["holds", "does not hold", "undecided", "not tested"]

_RUN_LABELS = ("experiment", "preset", "method", "variant")
_TALLIED = {
    "holds": "for",
    "does not hold": "against",
    "undecided": "open",
    "not tested": "not run",
}
_MOST_QUOTED = 3


@dataclass(frozen=True)
class Judgement:
    """`findings` has each test whose rows exist."""

    claim: Claim
    findings: Mapping[Test, Finding]

    @property
    def outcomes(self) -> dict[Test, Outcome]:
        tests = (test for contrast in self.claim.contrasts for test in contrast.tests)
        return {test: _outcome(test, self.findings.get(test)) for test in tests}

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
            _seeds_needed(test, self.findings[test], self.claim.looks)
            if outcome == "undecided"
            else None
            for test, outcome in self.outcomes.items()
            if outcome in ("undecided", "not tested")
        ]
        return max(filter(None, needed)) if all(needed) else None

    @property
    def evidence(self) -> str:
        return " ".join(self.sentences)

    @property
    def sentences(self) -> list[str]:
        """All the tests if they are few, or else a tally and some that share the verdict."""
        if not self.claim.contrasts:
            return [str(self.claim.stated.get("evidence", ""))]
        outcomes, sentences = self.outcomes, []
        quoted = list(outcomes)
        if len(outcomes) > _MOST_QUOTED:
            tally = ", ".join(
                f"{n} {_TALLIED[key]}" for key, n in Counter(outcomes.values()).items()
            )
            sentences.append(f"Of {len(outcomes)} tests, {tally}")
            deciding = [test for test in outcomes if outcomes[test] == self.verdict]
            quoted = (deciding or quoted)[:1]
        sentences += [f"{test}: {_figure(self.findings.get(test))}" for test in quoted]
        if self.claim.looks > 1:
            sentences.append(f"Corrected for {self.claim.looks} looks")
        if needed := self.seeds_needed:
            sentences.append(f"Deciding all would take about {needed:,} seeds")
        return [f"{sentence}." for sentence in sentences]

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
        differences = [(value, test.margin) for test, value in found.items()]
        findings = judge_together(differences, claim.looks)
        judgements.append(Judgement(claim, dict(zip(found, findings, strict=True))))
    return judgements


def _difference(test: Test, results: list[Result]) -> Difference | None:
    """Nothing, if some of its rows do not exist."""
    pairs, example_errors = [], []
    for term in test.terms:
        runs, sample = _select(term.rows, results)
        example_error = _example_error(term.rows, runs)
        if isinstance(term.against, float):
            other_runs, other = runs, Sample(dict.fromkeys(sample.scores, term.against))
        else:
            other_runs, other = _select(term.against, results)
            # Both errors are of gains over one unadapted model, so their sum is an upper bound.
            example_error += _example_error(term.against, other_runs)
        if not (sample.scores and other.scores):
            return None
        if len({(run.task_id, run.config["budget"]) for run in (*runs, *other_runs)}) > 1:
            raise UsageError(f"the two sides of `{term}` differ in task, data or budget.")
        pairs.append((sample, other))
        example_errors.append(example_error)
    return mean_difference(pairs).over_examples(*example_errors)


def _example_error(rows: Rows, runs: list[Result]) -> float:
    """The standard error that the choice of test examples adds, where nothing was trained.

    Seeds then only reorder the examples, so an interval over seeds alone would have almost no
    width, and any difference would look certain.
    """
    untrained = [run.finals for run in runs if run.status == DONE and not run.config["budget"]]
    if not untrained:
        return 0.0
    low, high = ("gain_low", rows.split), ("gain_high", rows.split)
    if rows.metric != "gain" or not all({low, high} <= finals.keys() for finals in untrained):
        raise UsageError(
            f"{rows.method} trains nothing on {rows.experiment}, so its seeds give no interval. "
            "Claim something of the metric `gain` of a method that adapts, which has one."
        )
    return fmean(standard_error(finals[low], finals[high]) for finals in untrained)


def _select(rows: Rows, results: list[Result]) -> tuple[list[Result], Sample]:
    labels, column = itemgetter(*_RUN_LABELS), (rows.metric, rows.split)
    wanted = labels(asdict(rows))
    runs = [run for run in results if labels(run.config) == wanted]
    if len(ids := sorted({run.config["config_id"] for run in runs})) > 1:
        raise UsageError(f"{rows.method} ran {rows.experiment} in several ways: {', '.join(ids)}.")
    done = [run for run in runs if run.status == DONE]
    scores = {run.config["seed"]: run.finals[column] for run in done if column in run.finals}
    return runs, Sample(scores, len(runs) - len(done))


def _figure(finding: Finding | None) -> str:
    if finding is None or finding.difference.value is None:
        return "no rows"
    value, (low, high) = finding.difference.value, finding.ends
    size = max(abs(number) for number in (value, low, high) if math.isfinite(number))
    digits = 1 if size >= 2 else 3
    if finding.difference.error is None:
        return f"{value:+z.{digits}f} (too few seeds)"
    return f"{value:+z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def _outcome(test: Test, finding: Finding | None) -> Outcome:
    if finding is None:
        return "not tested"
    (low, high), margin = finding.ends, test.margin or 0
    if test.expect == "equal":
        if finding.verdict == "equivalent":
            return "holds"
        return "does not hold" if low > margin or high < -margin else "undecided"
    if test.expect.endswith("lower"):
        low, high = -high, -low
    leads = high >= margin  # A lead that is surely smaller than the margin is none.
    # The estimate must reach the margin too. Otherwise a small lead would count as none under a
    # narrow interval and as one under a wide interval, so that fewer seeds reversed the verdict.
    if leads and (low <= 0 or _lead(test, finding) < margin):
        return "undecided"
    return "holds" if leads != test.expect.startswith("not") else "does not hold"


def _lead(test: Test, finding: Finding) -> float:
    """The estimated difference, signed so that it is positive in the direction that is tested."""
    value = finding.difference.value or 0
    return -value if test.expect.endswith("lower") else value


def _seeds_needed(test: Test, finding: Finding, looks: int) -> int | None:
    """For either outcome at one more look, if the difference and its spread are as estimated."""
    lead, margin = _lead(test, finding), test.margin or 0
    if test.expect == "equal":
        gap = abs(abs(lead) - margin)
    else:
        gap = lead if lead >= margin else margin - lead
    return finding.difference.seeds_to_clear(gap, finding.comparisons // looks * (looks + 1))

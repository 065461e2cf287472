"""Sets each method against its baseline, task by task and over tasks, and gives the verdicts."""

from collections import defaultdict
from collections.abc import Hashable
from typing import get_args

from transferbench.compare.contenders import Contender, Pool, Testbed, closest_baselines
from transferbench.compare.differences import Finding, Verdict, judge_together
from transferbench.compare.inputs import Inputs
from transferbench.compare.rankings import Contest, Ranking, rank, reference
from transferbench.errors import unknown
from transferbench.registry import Entry, Registry
from transferbench.report.summary import Series, summarise


class Comparison:
    """`pairs` has a contest for each method on each task, and `findings` judges every contest."""

    def __init__(self, inputs: Inputs, registry: Registry, against: str | None = None) -> None:
        self.registry, self.claims = registry, inputs.claims
        self.notes = list(inputs.notes)
        self.sections = summarise(inputs.results)
        every_series = [series for section in self.sections for series in section.series]
        if against is not None and against not in (
            run := [s.config["method"] for s in every_series]
        ):
            raise unknown("method among these results:", against, run)
        self.contenders = list(filter(None, map(self._contender, every_series)))
        self.pairs: list[Contest] = []
        self.rankings: list[Ranking] = []
        for pool, testbeds in self._pools().items():
            self._compare(pool, testbeds, against)
        self.findings = self._findings()
        self.notes = list(dict.fromkeys(self.notes))

    def entry(self, suite: str, method: str) -> Entry:
        return self.registry.shelf(suite).methods.get(method, Entry("", ""))

    @property
    def widest_rankings(self) -> list[Ranking]:
        """Each pool's ranking on the most tasks."""
        first = {ranking.pool: ranking for ranking in reversed(self.rankings)}
        return list(reversed(first.values()))

    @property
    def headlines(self) -> list[str]:
        """A sentence for each ranking."""
        lines = []
        for ranking in self.rankings:
            verdicts: dict[str, list[str]] = {verdict: [] for verdict in get_args(Verdict)}
            for name, contest in ranking.challengers.items():
                finding = self.findings[contest]
                verdicts[finding.verdict].append(f"{name} ({finding.difference.value:+z.2f})")
            parts = (
                f"{key.capitalize()}: {', '.join(names)}."
                for key, names in verdicts.items()
                if names
            )
            lines.append(f"{ranking.title}, against {ranking.against}. {' '.join(parts)}")
        return lines

    def _contender(self, series: Series) -> Contender | None:
        contender, experiment = Contender.of(series, self.registry), series.config["experiment"]
        if series.failed:
            self.notes.append(
                f"{experiment} {series.name}: {len(series.failed)} of {len(series.results)} "
                "seed(s) failed. They may have been its worst, so no verdict favours it."
            )
        if series.done and not contender:
            self.notes.append(
                f"{experiment} is not on the common scale: no installed task declares "
                "reference scores for what it reports."
            )
        return contender

    def _pools(self) -> dict[Pool, dict[Testbed, list[Contender]]]:
        """In the order in which the suites are installed."""
        suites = list(self.registry.suites)

        def place(pool: Pool) -> tuple[int, Pool]:
            return suites.index(pool.suite) if pool.suite in suites else len(suites), pool

        pools: dict[Pool, dict[Testbed, list[Contender]]] = defaultdict(dict)
        for contender in sorted(self.contenders, key=lambda c: place(c.testbed.pool)):
            pools[contender.testbed.pool].setdefault(contender.testbed, []).append(contender)
        return pools

    def _compare(
        self, pool: Pool, testbeds: dict[Testbed, list[Contender]], against: str | None
    ) -> None:
        shelf = self.registry.shelf(pool.suite)
        if against is None:
            # A suite's first method does not adapt. Where it was not run, another such may serve.
            run = {contender.method for group in testbeds.values() for contender in group}
            first = next(iter(shelf.methods), "a baseline")
            fixed = [name for name, entry in shelf.methods.items() if entry.mechanism == "none"]
            against = next((name for name in (first, *fixed) if name in run), first)
        references = {}
        for testbed, group in testbeds.items():
            baselines = [contender for contender in group if contender.method == against]
            for contender in group:
                if contender.method != against:
                    closest = closest_baselines(contender, baselines)
                    self.pairs += [Contest((contender,), (baseline,)) for baseline in closest]
            where = f"{pool} {group[0].task_name}"
            if not baselines:
                methods = ", ".join(dict.fromkeys(contender.method for contender in group))
                self.notes.append(
                    f"{where}: there is no run of {against} with the same budget, task settings "
                    f"and data as {methods}. Run it, or name another baseline with --against."
                )
            elif chosen := reference(baselines, list(shelf.experiments)):
                references[testbed] = chosen
            else:
                self.notes.append(
                    f"{where}: {against} was run with several settings, and none is the default. "
                    "Each has its pairs, and the task is in no ranking."
                )
        self.rankings += rank(references, testbeds)

    def _findings(self) -> dict[Contest, Finding]:
        """A pool's contests on single tasks are corrected together, and so are those on several.

        Contests between the very same scores are one comparison, and so have one verdict.
        """
        families: dict[tuple[Pool, bool], dict[Hashable, list[Contest]]] = defaultdict(dict)
        ranked = [contest for ranking in self.rankings for contest in ranking.challengers.values()]
        for contest in (*self.pairs, *ranked):
            family = families[contest.pool, len(contest.contenders) > 1]
            family.setdefault((contest.outcome, contest.margin), []).append(contest)
        findings: dict[Contest, Finding] = {}
        for family in families.values():
            judged = judge_together([(c.difference, c.margin) for c, *_ in family.values()])
            for contests, finding in zip(family.values(), judged, strict=True):
                findings |= dict.fromkeys(contests, finding)
        return findings

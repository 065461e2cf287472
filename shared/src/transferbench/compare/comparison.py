"""Sets each method against its baseline, task by task and over tasks, and gives the verdicts."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import get_args

from transferbench.compare.contenders import (
    Contender,
    Pool,
    Testbed,
    closest_baselines,
    learner_baselines,
)
from transferbench.compare.differences import Finding, Verdict, judge_together
from transferbench.compare.inputs import Inputs
from transferbench.compare.leaderboard.board import Leaderboard, ranking_board
from transferbench.compare.leaderboard.tracks import track_boards
from transferbench.compare.rankings import Contest, Ranking, rank, reference
from transferbench.errors import unknown
from transferbench.registry import Entry, Registry
from transferbench.report.published import tracks_of
from transferbench.report.summary import Series, short_model, summarise

Testbeds = dict[Testbed, list[Contender]]


class Comparison:
    """`pairs` has a contest for each method on each task, and `findings` judges every contest.

    `notes` say what is left out. Those in `published_notes` concern published rows alone.
    """

    def __init__(self, inputs: Inputs, registry: Registry, against: str | None = None) -> None:
        self.registry, self.claims = registry, inputs.claims
        self.notes = list(dict.fromkeys(inputs.notes))
        self.published_notes: set[str] = set()
        self.sections = summarise(inputs.results)
        every_series = [series for section in self.sections for series in section.series]
        if against is not None and against not in (
            run := [s.config["method"] for s in every_series]
        ):
            raise unknown("method among these results:", against, run)
        self.contenders = list(filter(None, map(self._contender, every_series)))
        self.pairs: list[Contest] = []
        self.rankings: list[Ranking] = []
        self.tracks = tracks_of(inputs.results, registry)
        for pool, testbeds in self._pools().items():
            for baseline, rivals in self._by_baseline(pool, testbeds, against).items():
                self._compare(pool, rivals, baseline)
        self.track_boards = [
            board
            for track in self.tracks
            for board in track_boards(track, every_series, registry, against)
        ]
        self.findings = self._findings()

    def entry(self, suite: str, method: str) -> Entry:
        return self.registry.shelf(suite).methods.get(method, Entry("", ""))

    @property
    def has_yours(self) -> bool:
        return not all(s.is_published for section in self.sections for s in section.series)

    @cached_property
    def ranking_boards(self) -> list[tuple[Ranking, Leaderboard]]:
        """The rankings outside the tracks, which have `track_boards` in their place."""
        labels = {track.label for track in self.tracks}
        return [
            (each, ranking_board(self.short(each.short_title), each, self.findings, self.registry))
            for each in self.rankings
            if each.pool.preset not in labels
        ]

    def short(self, text: str) -> str:
        """`text` with each model under its short name, unless two would share that."""
        for model, name in self._short_models.items():
            text = name.join(re.split(rf"(?<![\w/.-]){re.escape(model)}(?![\w/.-])", text))
        return text

    @cached_property
    def _short_models(self) -> dict[str, str]:
        models = {section.config["model"] for section in self.sections} - {""}
        uses = Counter(map(short_model, models))
        return {model: short_model(model) for model in models if uses[short_model(model)] == 1}

    @property
    def widest_rankings(self) -> list[Ranking]:
        """Each pool's ranking on the most tasks against its first baseline, outside the tracks."""
        first = {ranking.pool: ranking for ranking, _ in reversed(self.ranking_boards)}
        return list(reversed(first.values()))

    @property
    def headlines(self) -> list[str]:
        """The verdicts of each ranking outside the tracks."""
        lines = []
        for ranking, board in self.ranking_boards:
            verdicts: dict[str, list[str]] = {key: [] for key in (*get_args(Verdict), "off")}
            for name, contest in ranking.challengers.items():
                finding = self.findings[contest]
                gain = f"{finding.difference.value:+z.2f}"
                verdicts[contest.verdict(finding)].append(f"{name} ({gain})")
            parts = (
                f"{key.capitalize()}: {', '.join(names)}."
                for key, names in verdicts.items()
                if names
            )
            lines.append(f"{board.title}, against {ranking.against}. {' '.join(parts)}")
        return lines

    def _note(self, text: str, *, is_published: bool = False) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.published_notes.add(text)
        if not is_published:
            self.published_notes.discard(text)

    def _contender(self, series: Series) -> Contender | None:
        contender, experiment = Contender.of(series, self.registry), series.config["experiment"]
        if series.failed:
            self._note(
                f"{experiment} {series.name}: {len(series.failed)} of {len(series.results)} "
                "seed(s) failed. They may have been its worst, so no verdict favours it."
            )
        if series.done and not contender:
            self._note(
                f"{experiment} is not on the common scale: no installed task declares "
                "reference scores for what it reports.",
                is_published=series.is_published,
            )
        return contender

    def _pools(self) -> dict[Pool, Testbeds]:
        """In the order in which the suites are installed."""
        suites = list(self.registry.suites)

        def place(pool: Pool) -> tuple[int, Pool]:
            return suites.index(pool.suite) if pool.suite in suites else len(suites), pool

        pools: dict[Pool, Testbeds] = defaultdict(dict)
        for contender in sorted(self.contenders, key=lambda c: place(c.testbed.pool)):
            pools[contender.testbed.pool].setdefault(contender.testbed, []).append(contender)
        return pools

    def _by_baseline(
        self, pool: Pool, testbeds: Testbeds, against: str | None
    ) -> dict[str, Testbeds]:
        """Who is set against which method. On a track, each learner has a baseline of its own."""
        if against is not None:
            return {against: testbeds}
        track = next((track for track in self.tracks if track.label == pool.preset), None)
        if track is None:
            return self._by_default_baseline(pool, testbeds)
        run = {c.method: self.entry(pool.suite, c.method) for g in testbeds.values() for c in g}
        return {
            baseline: {
                testbed: rivals
                for testbed, group in testbeds.items()
                if (rivals := [c for c in group if run[c.method].learner == learner])
            }
            for learner, baseline in learner_baselines(track, run).items()
        }

    def _by_default_baseline(self, pool: Pool, testbeds: Testbeds) -> dict[str, Testbeds]:
        """A suite's first method does not adapt. On a task without it, another such may serve."""
        methods = self.registry.shelf(pool.suite).methods
        fixed = [next(iter(methods), "a baseline")]
        fixed += [name for name, entry in methods.items() if entry.mechanism == "none"]
        by_baseline: dict[str, Testbeds] = {name: {} for name in fixed}
        for testbed, group in testbeds.items():
            run = {contender.method for contender in group}
            learners = {self.entry(pool.suite, name).learner for name in run}
            # Where none was run, the choice only names the one that the user is told to add.
            alike = (n for n in fixed if self.entry(pool.suite, n).learner in learners)
            choices = [*(name for name in fixed if name in run), *alike, fixed[0]]
            by_baseline[choices[0]][testbed] = group
        return {name: rivals for name, rivals in by_baseline.items() if rivals}

    def _compare(self, pool: Pool, testbeds: Testbeds, against: str) -> None:
        shelf = self.registry.shelf(pool.suite)
        references = {}
        for testbed, group in testbeds.items():
            baselines = [contender for contender in group if contender.method == against]
            for contender in group:
                if contender.method != against:
                    closest = closest_baselines(contender, baselines)
                    self.pairs += [Contest((contender,), (baseline,)) for baseline in closest]
            where = f"{pool} {group[0].task_name}"
            is_published = all(contender.is_published for contender in group)
            if not baselines:
                methods = ", ".join(dict.fromkeys(contender.method for contender in group))
                self._note(
                    f"{where}: there is no run of {against} with the same budget, task settings "
                    f"and data as {methods}. Run it, or name another baseline with --against.",
                    is_published=is_published,
                )
            elif chosen := reference(baselines, list(shelf.experiments)):
                references[testbed] = chosen
            else:
                self._note(
                    f"{where}: {against} was run with several settings, and none is the default. "
                    "Each has its pairs, and the task is in no ranking.",
                    is_published=is_published,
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

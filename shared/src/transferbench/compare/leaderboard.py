"""Ranks the methods that have run all of a track, with every one of its seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rich.table import Column

from transferbench.compare.contenders import Contender
from transferbench.compare.differences import Finding, judge_together
from transferbench.compare.rankings import Contest
from transferbench.registry import Registry
from transferbench.report.labels import placed, with_tasks
from transferbench.report.results import Origin, Result
from transferbench.report.sources import read_rows
from transferbench.report.statistics import Estimate, estimate
from transferbench.report.summary import format_estimate, summarise
from transferbench.report.terminal import plain_console, plain_table
from transferbench.storage import published
from transferbench.storage.store import slug
from transferbench.tracks import Track

_PUBLISHED, _YOURS = Origin(0, "published"), Origin(1, "yours")


@dataclass(frozen=True)
class Entrant:
    """A method, with a contender for each of the track's tasks."""

    method: str
    is_published: bool
    contenders: tuple[Contender, ...]

    @property
    def name(self) -> str:
        return self.method if self.is_published else f"{self.method} *"

    @property
    def score(self) -> Estimate:
        """Each seed's mean over the tasks is one observation."""
        by_task = [contender.shifted.scores for contender in self.contenders]
        return estimate([fmean(scores[seed] for scores in by_task) for seed in by_task[0]])

    def cost(self, metric: str) -> float:
        """Of one seed on all the tasks."""
        return sum(contender.cost(metric) or 0 for contender in self.contenders)


class Leaderboard:
    """`entrants` are in order, the best first. `notes` say who is left out, and why."""

    def __init__(self, track: Track, results: Sequence[Result], registry: Registry) -> None:
        self.track, self.notes = track, list[str]()
        rows = [replace(result, origin=_PUBLISHED) for result in _published_rows(track)]
        rows += [replace(result, origin=_YOURS) for result in results]
        rows = placed(with_tasks(rows, registry), registry)
        stages = [(stage.suite, stage.experiment) for stage in track.stages]
        yours = sorted(
            (row for row in rows if row.origin == _YOURS),
            key=lambda row: stages.index((row.config["suite"], row.config["experiment"])),
        )
        self._task_ids = list(dict.fromkeys(row.task_id for row in yours))
        by_entrant: dict[tuple[Origin, str], list[Result]] = defaultdict(list)
        for row in rows:
            by_entrant[row.origin, row.config["method"]].append(row)
        entrants = (self._entrant(*key, runs, registry) for key, runs in by_entrant.items())
        self.entrants = sorted(filter(None, entrants), key=lambda entrant: -entrant.score.mean)

    def place(self, entrant: Entrant) -> int:
        """Equal scores share a place."""
        return 1 + sum(other.score.mean > entrant.score.mean for other in self.entrants)

    def findings(self) -> dict[tuple[str, str], Finding]:
        """Each of the user's methods against every other entrant, all corrected together."""
        contests: dict[tuple[str, str], Contest] = {}
        for ours in (entrant for entrant in self.entrants if not entrant.is_published):
            for theirs in self.entrants:
                if theirs is not ours and (theirs.name, ours.name) not in contests:
                    contests[ours.name, theirs.name] = Contest(ours.contenders, theirs.contenders)
        judged = judge_together([(each.difference, each.margin) for each in contests.values()])
        return dict(zip(contests, judged, strict=True))

    def _entrant(
        self, origin: Origin, method: str, results: list[Result], registry: Registry
    ) -> Entrant | None:
        series = (series for section in summarise(results) for series in section.series)
        contenders = filter(None, (Contender.of(each, registry) for each in series))
        by_task = {
            contender.testbed.task_id: contender
            for contender in contenders
            if contender.shifted.scores.keys() == set(range(self.track.seeds))
        }
        if missing := [task_id for task_id in self._task_ids if task_id not in by_task]:
            self.notes.append(
                f"{method} ({origin.name}) is not ranked. On {len(missing)} of the tasks, it lacks "
                "a seed, or ran with other task settings or data."
            )
            return None
        return Entrant(
            method, origin == _PUBLISHED, tuple(map(by_task.__getitem__, self._task_ids))
        )


def _published_rows(track: Track) -> list[Result]:
    folders = {published.PUBLISHED / slug(stage.suite) for stage in track.stages}
    rows = (row for path in sorted(folders) if path.is_dir() for row in read_rows(path))
    return [row for row in rows if row.config["preset"] == track.label]


def print_leaderboard(board: Leaderboard) -> None:
    console = plain_console()
    console.print(f"\nTrack {board.track.label}: {board.track.summary}", soft_wrap=True)
    if board.entrants:
        tasks = [contender.experiment for contender in board.entrants[0].contenders]
        table = plain_table(
            Column("rank", justify="right"),
            Column("method", no_wrap=True),
            *(Column(name.replace("-", " "), justify="right", overflow="fold") for name in tasks),
            *(Column(name, justify="right", no_wrap=True) for name in ("mean", "steps", "train s")),
        )
        for entrant in board.entrants:
            table.add_row(
                str(board.place(entrant)),
                entrant.name,
                *(f"{contender.shifted.mean:.2f}" for contender in entrant.contenders),
                format_estimate(entrant.score),
                f"{entrant.cost('env_steps') or entrant.cost('updates'):,.0f}",
                f"{entrant.cost('train_seconds'):,.0f}",
            )
        console.print(table)
        note = "Scores after the shift, from 0 to 1. Costs are for one seed. * marks your runs."
        console.print(note, style="dim", soft_wrap=True)
    for line in (*board.notes, *_standings(board)):
        console.print(line, soft_wrap=True)


def _standings(board: Leaderboard) -> list[str]:
    lines, findings = [], board.findings()
    if not any(entrant.is_published for entrant in board.entrants):
        lines.append(f"No published row is ranked on {board.track.label}.")
    for entrant in (entrant for entrant in board.entrants if not entrant.is_published):
        rivals: dict[str, list[str]] = defaultdict(list)
        for (ours, theirs), finding in findings.items():
            if entrant.name == ours:
                rivals[finding.verdict].append(theirs)
            elif entrant.name == theirs:
                opposite = {"better": "worse", "worse": "better"}
                rivals[opposite.get(finding.verdict, finding.verdict)].append(ours)
        words = {"better": "Better than", "worse": "Worse than", "equivalent": "Equivalent to"}
        verdicts = (
            f" {words.get(verdict, 'Undecided against')} {', '.join(names)}."
            for verdict, names in rivals.items()
        )
        place = f"{entrant.method} ranks {board.place(entrant)} of {len(board.entrants)}."
        lines.append(place + "".join(verdicts))
    return lines

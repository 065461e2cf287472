"""Makes a track's leaderboards. Only a method with every seed of every task is ranked."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from transferbench.compare.contenders import Contender, learner_baselines
from transferbench.compare.differences import judge_together
from transferbench.compare.leaderboard.board import Division, Entrant, Leaderboard
from transferbench.registry import Registry, Sight
from transferbench.report.labels import placed, with_tasks
from transferbench.report.published import track_rows
from transferbench.report.results import Origin, Result
from transferbench.report.summary import Series, shorten, summarise
from transferbench.tracks import Stage, Track

_PUBLISHED, _YOURS = Origin(0, "published", is_published=True), Origin(1, "yours")
# A method that uses less than it might is ranked with those that use the least that adapts.
_LEAST: tuple[Sight, ...] = ("nothing", "one example", "its history")


def with_published(
    track: Track, results: Sequence[Result], registry: Registry
) -> list[Leaderboard]:
    """The leaderboards of the user's `results` and the track's published rows."""
    every_series: list[Series] = []
    rows = [replace(row, origin=_PUBLISHED) for row in track_rows(track)]
    rows += [replace(result, origin=_YOURS) for result in results]
    rows = placed(with_tasks(rows, registry), registry)
    for origin in (_PUBLISHED, _YOURS):
        for section in summarise([row for row in rows if row.origin == origin]):
            every_series += section.series
    return track_boards(track, every_series, registry)


def track_boards(
    track: Track, every_series: Sequence[Series], registry: Registry, against: str | None = None
) -> list[Leaderboard]:
    """One for each group of stages that has rows. `against` replaces each learner's baseline."""
    groups: dict[str, list[Stage]] = defaultdict(list)
    for stage in track.stages:
        groups[stage.group].append(stage)
    by_stage: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in every_series:
        if series.config["preset"] == track.label:
            by_stage[series.config["suite"], series.config["experiment"]].append(series)
    boards = []
    for stages in groups.values():
        columns = [by_stage[stage.suite, stage.experiment] for stage in stages]
        if any(columns):
            boards.append(_board(track, stages, columns, registry, against))
    # The summary is of the whole track, so only its first board carries it.
    return boards[:1] + [replace(board, summary="") for board in boards[1:]]


def _board(
    track: Track,
    stages: list[Stage],
    columns: list[list[Series]],
    registry: Registry,
    against: str | None,
) -> Leaderboard:
    entrants, notes = _entrants(track, columns, registry)
    # Where the user repeated a published baseline, the published one stays everyone's.
    by_method = {e.method: e for e in sorted(entrants, key=_precedence, reverse=True)}
    names = learner_baselines(track, {name: e.entry for name, e in by_method.items()})
    baselines = {
        entrant: by_method[name]
        for entrant in entrants
        if (name := against or names.get(entrant.entry.learner, "")) in by_method
    }
    contests = {
        entrant: entrant.against(baseline)
        for entrant, baseline in baselines.items()
        if entrant is not baseline and entrant.is_complete and baseline.is_complete
    }
    gains = judge_together([(each.difference, each.margin) for each in contests.values()])
    references = [e for e in entrants if e.entry.mechanism == "reference" and not e.is_told]
    competing = [entrant for entrant in entrants if entrant not in references]
    return Leaderboard(
        title=", ".join(filter(None, [f"Track {track.label}", stages[0].group])),
        summary=track.summary,
        group=stages[0].group,
        tasks=[stage.experiment for stage in stages],
        divisions=_divisions([entrant for entrant in competing if entrant.is_complete]),
        references=references,
        incomplete=[entrant for entrant in competing if not entrant.is_complete],
        baselines=baselines,
        gains=dict(zip(contests, gains, strict=True)),
        headroom=[
            (by_method[pair.told], by_method[pair.unaware])
            for pair in track.headroom
            if {pair.told, pair.unaware} <= by_method.keys()
        ],
        notes=notes,
    )


def _precedence(entrant: Entrant) -> tuple[bool, bool, str]:
    return not entrant.is_complete, entrant.is_yours, entrant.name


def _entrants(
    track: Track, columns: list[list[Series]], registry: Registry
) -> tuple[list[Entrant], list[str]]:
    """Those with any cell, and a note on each that lacks one."""
    cells: dict[tuple[bool, str], list[Contender | None]] = {}
    names, seeds = _names(columns), set(range(track.seeds))
    for place, column in enumerate(columns):
        # The data may have changed since the rows were published, and then the user's counts.
        task_ids = [s.results[0].task_id for s in sorted(column, key=lambda s: s.is_published)]
        for series in column:
            row = cells.setdefault((series.is_published, names[series]), [None] * len(columns))
            contender = Contender.of(series, registry)
            is_same_task = series.results[0].task_id == task_ids[0]
            if contender and is_same_task and contender.shifted.scores.keys() == seeds:
                row[place] = contender
    entrants, notes = [], []
    for (is_published, name), row in cells.items():
        entry = next((cell.entry(registry) for cell in row if cell), None)
        if entry:
            entrants.append(Entrant(name, entry, tuple(row)))
        if None in row and not (entry and entry.mechanism == "reference"):
            notes.append(
                f"{name} ({'published' if is_published else 'yours'}) is not ranked. On "
                f"{row.count(None)} of the tasks, it lacks a seed, or ran with other task "
                "settings or data."
            )
    return entrants, notes


def _names(columns: list[list[Series]]) -> dict[Series, str]:
    """A method that ran in several ways gets names that agree from task to task."""
    namesakes: dict[tuple[bool, str], dict[int, list[Series]]] = defaultdict(dict)
    for place, column in enumerate(columns):
        for series in column:
            key = series.is_published, series.config["method"]
            namesakes[key].setdefault(place, []).append(series)
    names = {}
    for (_, method), by_task in namesakes.items():
        # A default may differ between tasks. What the user set is the same on all of them.
        marks = [_marks(group) for group in by_task.values()]
        several = [set().union(*marked.values()) for marked in marks if len(marked) > 1]
        chosen = set.intersection(*several) if several else set()
        for marked in marks:
            labels = {
                series: shorten(" ".join(sorted((words or _settings(series)) & chosen)))
                for series, words in marked.items()
            }
            for series, label in labels.items():
                if list(labels.values()).count(label) > 1:
                    label = f"{label} ({series.config['config_id']})".strip()
                names[series] = f"{method} {label}".strip()
    return names


def _marks(group: list[Series]) -> dict[Series, set[str]]:
    """For each of one method's series on one task, what not all the others share."""
    shared = set.intersection(*map(_settings, group))
    return {series: _settings(series) - shared for series in group}


def _settings(series: Series) -> set[str]:
    first = series.results[0]
    settings = first.identity.method_settings if first.identity else {}
    settings = {**settings, "steps": series.config["budget"]}
    words = {f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings.items()}
    return words | ({f"(repeated in {first.origin.name})"} if first.is_repeat else set())


def _divisions(entrants: list[Entrant]) -> list[Division]:
    """By what they see, from the least to the most."""
    order: tuple[Sight, ...] = get_args(Sight)
    groups: dict[tuple[int, ...], list[Entrant]] = defaultdict(list)
    for entrant in sorted(entrants, key=lambda entrant: -entrant.score.mean):
        beyond = set(entrant.entry.sees) - set(_LEAST)
        groups[tuple(sorted(map(order.index, beyond)))].append(entrant)
    divisions = []
    for sights, members in sorted(groups.items()):
        seen = {sight for entrant in members for sight in entrant.entry.sees}
        least = [f"at most {sight}" for sight in _LEAST[1:] if sight in seen] or [*seen]
        words = " and ".join(order[place] for place in sights) if sights else " or ".join(least)
        divisions.append(Division(words.replace("its", "their"), members))
    return divisions

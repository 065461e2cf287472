"""Lays a leaderboard out as cells of text, which every format then shows alike."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from statistics import fmean
from typing import Literal, NamedTuple

from transferbench.compare.contenders import Contender
from transferbench.compare.differences import Finding
from transferbench.compare.leaderboard.board import Entrant, Leaderboard
from transferbench.compare.rankings import Contest
from transferbench.report.statistics import Estimate

_SHADES_IN_MARGINS = (1, 3, 8)
_USUAL_MARGIN = 0.05
_LITTLE_HEADROOM_IN_MARGINS = 2
_GLOSSES = {
    "aer": "aer is the average evaluation reward",
    "accuracy": "recall is the mean over the classes",
}


Role = Literal["name", "score", "aside", "optional"]
"""A narrow terminal has one table for `score` columns and one for `aside`, and drops `optional`."""


class Heading(NamedTuple):
    name: str
    unit: str = ""
    role: Role = "score"
    is_number: bool = True


class Cell(NamedTuple):
    """`shade` runs from -3 for a large loss to 3 for a large gain. `hint` shows on a page only.

    A page gives each of the `remarks` a line under the text, which keeps the column narrow.
    """

    text: str = ""
    detail: str = ""
    shade: int = 0
    hint: str = ""
    remarks: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.text, self.detail, *self.remarks]))


class Row(NamedTuple):
    cells: list[Cell]
    is_yours: bool = False


class Grid(NamedTuple):
    """`blocks` are rows under their heading. `notes` are findings, and `key` explains the cells."""

    title: str
    headings: list[Heading]
    blocks: dict[str, list[Row]]
    notes: list[str]
    key: str = ""
    is_detail: bool = False


def grids(board: Leaderboard) -> list[Grid]:
    """The leaderboard, its headroom, and the episodes of each task whose trials have several."""
    if not board.entrants:
        return [Grid("", [], {}, list(board.notes))]
    episodes = (_episodes(board, place) for place in range(len(board.tasks)))
    return [scores(board), *filter(None, [_headroom(board), *episodes])]


def scores(board: Leaderboard) -> Grid:
    costs = _costs(board)
    has_learners = any(entrant.entry.learner for entrant in board.entrants)
    headings = [
        Heading("rank"),
        Heading("method", role="name", is_number=False),
        *(Heading("mean"), Heading("gain", role="aside"), *_task_headings(board)),
        Heading("verdict", role="optional", is_number=False),
        *[Heading("learner", role="aside", is_number=False)] * has_learners,
        Heading("needs at test time", role="aside", is_number=False),
        *costs,
    ]

    def row(entrant: Entrant, place: int | None = None) -> Row:
        entry, finding = entrant.entry, board.gains.get(entrant)
        cells = [
            *(Cell(str(place or "")), Cell(entrant.name)),
            _with_reach(entrant.score, _places(board)) if entrant.is_complete else Cell(),
            _gain(finding, _places(board)) if finding else Cell(),
            *(_score(board, entrant, task) for task in range(len(board.tasks))),
            Cell(board.verdict(entrant)),
            *[Cell(entry.learner)] * has_learners,
            Cell(entry.needs or " and ".join(entry.sees) or "undeclared"),
            *(Cell(compact(entrant.cost(metric))) for metric in costs.values()),
        ]
        return Row(cells, entrant.is_yours)

    blocks = {
        division.sight and f"Methods that see {division.sight}": [
            row(entrant, division.place(entrant)) for entrant in division.entrants
        ]
        for division in board.divisions
    }
    for heading, entrants in (("References", board.references), ("Not ranked", board.incomplete)):
        blocks |= {heading: list(map(row, entrants))} if entrants else {}
    return Grid("", headings, blocks, [*board.notes, *_omissions(board)], _key(board))


def _costs(board: Leaderboard) -> dict[Heading, str]:
    """Each column's metric. Where no ranked method trains, all the cost is in testing."""
    contenders = [c for entrant in board.ranked or board.entrants for c in entrant.contenders]
    if not any(contender.testbed.budget for contender in contenders):
        return {Heading("test", "seconds", "aside"): "test_seconds"}
    steps = "env_steps" if any(c.cost("env_steps") for c in contenders) else "updates"
    return {
        Heading("steps", role="aside"): steps,
        Heading("training", "core-s", "aside"): "train_core_seconds",
    }


def _key(board: Leaderboard) -> str:
    baselines = dict.fromkeys(board.baselines.values())
    names = [
        f"{entrant.name} for {entrant.entry.learner}" if len(baselines) > 1 else entrant.name
        for entrant in baselines
    ]
    gain = f" The gain is over {_listed(names)}." if names else ""
    metrics = {heading.unit for heading in _task_headings(board)}
    gloss = "".join(f" ({words})" for metric, words in _GLOSSES.items() if metric in metrics)
    has_off = any(cell.is_off for entrant in board.entrants for cell in entrant.contenders)
    off = " A method that is off on a task adapted to none of its examples." if has_off else ""
    is_timed_in_test = "test_seconds" in _costs(board).values()
    cached = ", and leave out whatever it read from a cache" if is_timed_in_test else ""
    return (
        f"A task shows its own metric after the shift{gloss}. The mean and the gain are on the "
        f"common scale, with 95% intervals.{gain} Costs are for one seed on all the tasks{cached}."
        f"{off}"
    )


def _omissions(board: Leaderboard) -> list[str]:
    """What the table cannot show, for want of a baseline or of a plugin's declarations."""
    notes = []
    published = [entrant for entrant in board.ranked if not entrant.is_yours]
    if names := [entrant.name for entrant in published if entrant not in board.baselines]:
        notes.append(
            f"No gain is shown for {_listed(names)}. A gain is over a method on the same learner "
            "that does not adapt, and none has rows here."
        )
    yours = [entrant for entrant in board.ranked if entrant.is_yours]
    if names := [entrant.name for entrant in yours if entrant not in board.baselines]:
        notes.append(
            f"No gain is shown for {_listed(names)}. A gain needs `learner=` in add_method, and a "
            "method on that learner that does not adapt."
        )
    names = [entrant.name for entrant in yours if not entrant.entry.sees]
    if names and any(division.sight for division in board.divisions):
        notes.append(
            f"Nothing says what {_listed(names)} may see. Give add_method its `sees=`, since "
            "the rank assumes the least."
        )
    return notes


def _task_headings(board: Leaderboard) -> list[Heading]:
    columns = map(board.column, range(len(board.tasks)))
    metrics = (column[0].testbed.scale.metric if column else "" for column in columns)
    return list(map(Heading, board.tasks, metrics))


def _score(board: Leaderboard, entrant: Entrant, place: int) -> Cell:
    if not (contender := entrant.cells[place]):
        return Cell()
    metric, remarks = contender.testbed.scale.metric, []
    if metric == "accuracy" and (recall := contender.final("mean_recall")) is not None:
        remarks.append(f"(recall {recall:.3f})")
    if contender.final("collapsed"):
        remarks.append("collapsed")
    if contender.is_off:
        remarks.append("off")
    cell = Cell(f"{contender.final(metric):z,.{_digits(contender)}f}", remarks=tuple(remarks))
    baseline = board.baselines.get(entrant, entrant)
    if baseline is entrant or not (other := baseline.cells[place]):
        return cell
    gain = _on_task(contender, other)
    hint = f"{_in_task_units(gain, contender)} against {baseline.name}"
    return cell._replace(shade=shade(gain), hint=hint)


def _headroom(board: Leaderboard) -> Grid | None:
    rows = []
    pairs_by_tasks: dict[str, list[str]] = {}  # Learners that agree share one sentence.
    for told, unaware in board.headroom:
        cells, little = [Cell(f"{told.name} over {unaware.name}", hint=told.entry.learner)], []
        for task, ours, theirs in zip(board.tasks, told.cells, unaware.cells, strict=True):
            if not (ours and theirs):
                cells.append(Cell())
                continue
            lead = _on_task(ours, theirs)
            cells.append(_in_task_units(lead, ours))
            enough = _LITTLE_HEADROOM_IN_MARGINS * (lead.margin or _USUAL_MARGIN)
            little += [task] if (lead.difference.value or 0) < enough else []
        rows.append(Row(cells))
        if little:
            pairs = pairs_by_tasks.setdefault(_listed(little), [])
            pairs.append(f"for {told.name} over {unaware.name}")
    notes = [
        f"Little headroom on {tasks}: there is little or no gain {_listed(pairs)}."
        for tasks, pairs in pairs_by_tasks.items()
    ]
    headings = [Heading("methods", role="name", is_number=False), *_task_headings(board)]
    key = (
        "Headroom is what a method gains from what the task hides: the context, or the target's "
        "labels. Above 0 is better, whatever the metric."
    )
    return Grid("Headroom", headings, {"": rows}, notes, key) if rows else None


def _episodes(board: Leaderboard, place: int) -> Grid | None:
    rows, count = [], 0
    for entrant in board.entrants:
        if (contender := entrant.cells[place]) and len(returns := contender.episodes) > 1:
            figures = (returns[0], returns[-1], sum(returns))
            texts = [f"{figure:z,.{_digits(contender)}f}" for figure in figures]
            name = Cell(entrant.name, "(told)" if entrant.is_told else "")
            rows.append(Row([name, *map(Cell, texts)], entrant.is_yours))
            count = len(returns)
    headings = [Heading("method", role="name", is_number=False)]
    headings += map(Heading, ("first", "last", "sum"))
    title = f"The {count} episodes of a trial on {board.tasks[place]}"
    key = "The leaderboard takes the last."
    return Grid(title, headings, {"": rows}, [], key, is_detail=True) if rows else None


def _on_task(contender: Contender, baseline: Contender) -> Finding:
    """Uncorrected, since no verdict is drawn from it."""
    contest = Contest((contender,), (baseline,))
    return Finding(contest.difference, contest.margin, comparisons=1)


def _in_task_units(finding: Finding, contender: Contender) -> Cell:
    return _gain(finding, _digits(contender), contender.testbed.span)


def _gain(finding: Finding, digits: int, unit: float = 1) -> Cell:
    low, high = finding.ends
    reach = unit * (high - low) / 2 if math.isfinite(high - low) else None
    gain = Estimate(unit * (finding.difference.value or 0), reach)
    return _with_reach(gain, digits, sign="+")._replace(shade=shade(finding))


def _with_reach(figure: Estimate, digits: int, sign: str = "") -> Cell:
    reach = "" if figure.margin is None else f"± {figure.margin:,.{digits}f}"
    return Cell(f"{figure.mean:{sign}z,.{digits}f}", reach)


def shade(finding: Finding) -> int:
    """A difference within the margin has none."""
    margins = (finding.difference.value or 0) / (finding.margin or _USUAL_MARGIN)
    return int(math.copysign(bisect_right(_SHADES_IN_MARGINS, abs(margins)), margins))


def _digits(contender: Contender) -> int:
    """Enough decimals to show a tenth of the task's margin."""
    testbed = contender.testbed
    return _decimals(testbed.scale.margin or _USUAL_MARGIN * testbed.span)


def _places(board: Leaderboard) -> int:
    """Decimals on the common scale: two where margins are twentieths, and more for finer ones."""
    margins = (c.testbed.margin or _USUAL_MARGIN for c in board.entrants[0].contenders)
    return max(2, _decimals(3 * fmean(margins)))


def _decimals(margin: float) -> int:
    return max(0, 1 - math.floor(math.log10(margin)))


def compact(count: float | None) -> str:
    """Such as 4.2, 950, 288k and 1.6M."""
    if count is None:
        return ""
    if count >= 999_500:
        return f"{count / 1e6:,.1f}M"
    return (
        f"{count / 1e3:.0f}k"
        if count >= 10_000
        else f"{count:,.{int(count < 10 and count % 1 > 0)}f}"
    )


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last

"""The matrix of mechanisms and domains. A row is one set of tasks, and one learner."""

from collections import defaultdict
from collections.abc import Iterable

from transferbench.compare.comparison import Comparison
from transferbench.compare.leaderboard.board import Entrant, Leaderboard
from transferbench.compare.leaderboard.grids import Cell, Grid, Heading, Row, shade
from transferbench.registry import Mechanism

_MECHANISMS: tuple[Mechanism, ...] = ("conditioning", "memory", "gradients")
_KEY = (
    "A cell is the gain of the best method with that mechanism. An undecided one has no colour. "
    "One that is off adapted to nothing. A method that mixes mechanisms is left out. "
    "The cells of a row share their tasks and their learner. Different rows do not compare."
)


def matrix(comparison: Comparison) -> Grid | None:
    rows = []
    for board in (*comparison.track_boards, *_covering(comparison)):
        for baseline, leaders in _leaders(board).items():
            learner = f" ({baseline.entry.learner})" if baseline.entry.learner else ""
            name = Cell(board.title, f"against {baseline.name}{learner}")
            rows.append(Row([name, *(_cell(board, leaders.get(each)) for each in _MECHANISMS)]))
    headings = [Heading("tasks", role="name", is_number=False), *map(Heading, _MECHANISMS)]
    return Grid("", headings, {"": rows}, [], _KEY) if rows else None


def _covering(comparison: Comparison) -> Iterable[Leaderboard]:
    """For each suite, its ranking on the most tasks, and those that add a mechanism to it."""
    by_suite: dict[str, list[Leaderboard]] = defaultdict(list)
    for ranking, board in comparison.ranking_boards:
        by_suite[ranking.pool.suite].append(board)
    for boards in by_suite.values():
        covered: set[Mechanism] = set()
        for board in sorted(boards, key=lambda each: (-len(each.tasks), -len(_mechanisms(each)))):
            if not _mechanisms(board) <= covered:
                covered |= _mechanisms(board)
                yield board


def _mechanisms(board: Leaderboard) -> set[Mechanism]:
    return {mechanism for leaders in _leaders(board).values() for mechanism in leaders}


def _leaders(board: Leaderboard) -> dict[Entrant, dict[Mechanism, Entrant]]:
    """For each baseline, the best entrant of each mechanism on its learner.

    Those that are off come last, since their gain of 0 would hide the loss of one that did adapt.
    """
    leaders: dict[Entrant, dict[Mechanism, Entrant]] = defaultdict(dict)
    for entrant in sorted(board.gains, key=lambda entrant: (entrant.is_off, -entrant.score.mean)):
        baseline, entry = board.baselines[entrant], entrant.entry
        if entry.mechanism in _MECHANISMS and entry.learner == baseline.entry.learner:
            leaders[baseline].setdefault(entry.mechanism, entrant)
    return leaders


def _cell(board: Leaderboard, entrant: Entrant | None) -> Cell:
    if not entrant:
        return Cell()
    gain = board.gains[entrant]
    name = entrant.name + " (told)" * entrant.is_told
    hint = f"sees {' and '.join(entrant.entry.sees)}" if entrant.entry.sees else ""
    colour = 0 if gain.verdict == "undecided" else shade(gain)
    return Cell(f"{gain.difference.value:+z.2f}", f"{name}\n{board.verdict(entrant)}", colour, hint)

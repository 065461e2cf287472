"""A track's leaderboard, from rows alone. An error of 10 scores 0, and one of 0 scores 1."""

import json
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

import toy
from rows import Runs, results_of, write_rows
from transferbench import Headroom, Registry, Stage, Track
from transferbench.compare.comparison import Comparison
from transferbench.compare.inputs import Inputs
from transferbench.compare.leaderboard import published_figure, published_markdown
from transferbench.compare.leaderboard.grids import compact, grids
from transferbench.compare.leaderboard.printing import print_board, standings
from transferbench.compare.leaderboard.tracks import track_boards
from transferbench.compare.matrix import matrix
from transferbench.compare.tables import pairs, tables
from transferbench.control import ControlMethod, Need
from transferbench.report.labels import placed
from transferbench.report.results import Origin
from transferbench.report.summary import summarise

TRACK = Track(
    name="lines",
    version=1,
    summary="two lines",
    seeds=3,
    stages=tuple(Stage(suite="toy", experiment=name, steps=9) for name in ("fit", "slopes")),
    methods=(),
    headroom=(Headroom(told="told", unaware="blind"),),
)


@dataclass(frozen=True, kw_only=True)
class Peeking(ControlMethod):
    needs = Need.CONTEXT


REGISTRY = Registry()
toy.register(REGISTRY)
REGISTRY.add_track(TRACK)
REGISTRY.add_method("toy", "peeking", Peeking)
for name, mechanism, sees, learner in [
    ("blind", "none", "nothing", "A"),
    ("told", "conditioning", "the true context", "A"),
    ("recall", "memory", "its history", "A"),
    ("blind-b", "none", "nothing", "B"),
    ("recall-b", "memory", "its history", "B"),
    ("nearest", "memory", "its history", "A"),
    ("picker", "mixed", "its history", "A"),
    ("constant", "reference", "nothing", "A"),
]:
    REGISTRY.add_method("toy", name, toy.Descent, mechanism=mechanism, sees=sees, learner=learner)


def on_track(method, fit, slopes=None, spread=0.1, **options):
    """Its runs, with these mean errors on the two tasks."""
    return [
        Runs(method, [error - spread, error, error + spread], "", task, TRACK.label, **options)
        for task, error in {"fit": fit, "slopes": slopes}.items()
        if error is not None
    ]


PUBLISHED = [
    *on_track("blind", 8, 6),
    *on_track("told", 1, 5.5, more={("all", "train_core_seconds"): 20, ("all", "updates"): 6000}),
    *on_track("recall", 4, 7),
    *on_track("blind-b", 4, 4, budget=3),
    *on_track("recall-b", 3, 3, budget=3),
]


def results(yours=(), published=PUBLISHED):
    return [*results_of(published, origin=Origin(0, "published", True)), *results_of(yours)]


def boards_of(rows, track=TRACK, against=None):
    series = [each for section in summarise(placed(rows, REGISTRY)) for each in section.series]
    return track_boards(track, series, REGISTRY, against)


def cells(grid):
    """By method, and then by heading."""
    names = [heading.name for heading in grid.headings]
    rows = (
        dict(zip(names, row.cells, strict=True)) for rows in grid.blocks.values() for row in rows
    )
    return {row["method"].text: row for row in rows}


def test_the_table_by_hand():
    (board,) = boards_of(results(on_track("constant", 0, 0)))
    scores, headroom = grids(board)
    ranks = {
        title: [f"{row.cells[0]} {row.cells[1]}".strip() for row in rows]
        for title, rows in scores.blocks.items()
    }
    assert ranks == {
        "Methods that see at most their history": [
            *("1 recall-b", "2 blind-b", "3 recall", "4 blind")
        ],
        "Methods that see the true context": ["1 told"],
        "References": ["constant"],
    }
    table = cells(scores)
    # The seeds' scores have a standard deviation of 0.01, and Student's t is 4.303.
    assert str(table["recall"]["mean"]) == "0.45 ± 0.02"
    # Each gain is over the baseline of its own learner.
    assert [table[name]["gain"].text for name in ("recall", "recall-b")] == ["+0.15", "+0.10"]
    on_tasks = [table["recall"][task] for task in ("fit", "slopes")]
    assert [(cell.text, cell.shade) for cell in on_tasks] == [("4.00", 3), ("7.00", -1)]
    assert [table[name]["training"].text for name in ("told", "recall")] == ["40", ""]
    assert table["told"]["steps"].text == "12k"
    (row,) = headroom.blocks[""]
    assert [cell.text for cell in row.cells] == ["told over blind", "+7.00", "+0.50"]
    assert [note.partition(":")[0] for note in headroom.notes] == ["Little headroom on slopes"]


def test_learners_with_little_headroom_on_the_same_tasks_share_a_note():
    pairs = (*TRACK.headroom, Headroom(told="told", unaware="recall"))
    rows = [*on_track("told", 1, 5.5), *on_track("blind", 8, 6), *on_track("recall", 8, 5)]
    (board,) = boards_of(results(published=rows), replace(TRACK, headroom=pairs))
    assert grids(board)[1].notes == [
        "Little headroom on slopes: there is little or no gain for told over blind and for told "
        "over recall."
    ]


def matrix_cells(runs):
    comparison = Comparison(Inputs(placed(results(published=runs), REGISTRY)), REGISTRY)
    (row,) = matrix(comparison).blocks[""]
    return [str(cell) for cell in row.cells[1:]]


def test_the_matrix_credits_no_mechanism_with_a_mixed_methods_gain():
    runs = [*on_track("blind", 8, 8), *on_track("recall", 6, 6), *on_track("picker", 1, 1)]
    assert matrix_cells(runs) == ["", "+0.20 recall\nbetter", ""]


def test_the_matrix_shows_a_method_that_is_off_only_if_no_other_adapted():
    off = on_track("recall", 5, 5, more={("shifted", "adapted_share"): 0})
    runs = [*on_track("blind", 5, 5), *off]
    assert matrix_cells(runs)[1] == "+0.00 recall\noff"
    assert matrix_cells([*runs, *on_track("nearest", 7, 7)])[1] == "-0.20 nearest\nworse"


def test_a_method_that_is_off_is_not_called_equivalent_in_the_tables():
    def outcome(share):
        recall = on_track("recall", 5, 5, more={("shifted", "adapted_share"): share})
        rows = results(recall, published=on_track("blind", 5, 5))
        comparison = Comparison(Inputs(placed(rows, REGISTRY)), REGISTRY)
        verdicts = {
            row[table.header.index("verdict")]
            for table in map(tables(comparison).get, ("pairs", "aggregates"))
            for row in table.rows
        }
        return verdicts, standings(*comparison.track_boards)[-1]

    verdicts, last_line = outcome(0)
    assert verdicts == {"off", "baseline"}
    assert "It adapted to no example" in last_line
    verdicts, last_line = outcome(0.5)
    assert verdicts == {"equivalent", "baseline"}
    assert last_line.endswith("Equivalent to blind.")


def test_pairs_and_the_matrix_keep_to_one_learner():
    comparison = Comparison(Inputs(placed(results(), REGISTRY)), REGISTRY)
    met = {tuple(row[2:4]) for row in pairs(comparison).rows}
    assert met == {("told", "blind"), ("recall", "blind"), ("recall-b", "blind-b")}
    assert comparison.notes == []
    shown = {
        row.cells[0].detail: [cell.text for cell in row.cells[1:]]
        for row in matrix(comparison).blocks[""]
    }
    assert shown == {
        "against blind (A)": ["+0.38", "+0.15", ""],
        "against blind-b (B)": ["", "+0.10", ""],
    }


def test_any_method_can_be_everyones_baseline():
    (board,) = boards_of(results(), against="recall")
    assert cells(grids(board)[0])["recall-b"]["gain"].text == "+0.25"


def test_a_plugin_that_is_told_and_does_not_say_so_is_ranked_with_the_told(capsys):
    (board,) = boards_of(results(on_track("peeking", 0.5, 0.5)))
    assert standings(board) == [
        "peeking ranks 1 of 2 among the methods that see the true context. Better than told.",
        "  Beside those that see at most their history: "
        "Better than recall-b, blind-b, recall, blind.",
    ]
    print_board(board)
    shown = capsys.readouterr().out
    assert "No gain is shown for peeking" in shown
    assert max(len(line) for line in shown.splitlines() if "±" in line) <= 80


def test_two_settings_of_one_method_are_told_apart_on_every_task():
    def with_settings(runs, rate_by_task):
        return [
            replace(
                result,
                config=result.config | {"config_id": json.dumps(rate_by_task)},
                identity=SimpleNamespace(
                    method_settings={"lr": rate_by_task[result.config["experiment"]], "size": 1}
                ),
            )
            for result in results_of(runs)
        ]

    default = with_settings(on_track("crawl", 5, 5), {"fit": 0.1, "slopes": 0.2})
    chosen = with_settings(on_track("crawl", 2, 2), {"fit": 0.5, "slopes": 0.5})
    (board,) = boards_of([*default, *chosen])
    assert [entrant.name for entrant in board.ranked] == ["crawl lr=0.5", "crawl"]


def test_each_group_has_its_own_table_and_a_missing_task_bars_a_rank():
    rows = results(on_track("crawl", 1))
    (whole,) = boards_of(rows)
    assert [entrant.name for entrant in whole.incomplete] == ["crawl"]
    assert [str(cells(grids(whole)[0])["crawl"][key]) for key in ("rank", "mean")] == ["", ""]
    stages = tuple(replace(stage, group=stage.experiment) for stage in TRACK.stages)
    fit, slopes = boards_of(rows, replace(TRACK, stages=stages))
    assert (fit.ranked[0].name, len(slopes.entrants), slopes.notes) == ("crawl", 5, [])
    assert (fit.summary, slopes.summary) == (TRACK.summary, "")


def test_the_first_last_and_summed_episodes():
    earlier = {("shifted", "error_episode_1"): 7, ("shifted", "error_episode_2"): 4}
    (board,) = boards_of(results(published=on_track("recall", 2, more=earlier)))
    _, episodes = grids(board)
    assert list(map(str, cells(episodes)["recall"].values())) == ["recall", "7.00", "2.00", "13.00"]


@pytest.mark.parametrize(("reach", "verdict"), [(0.98, "better"), (4.9, "undecided")])
def test_without_training_the_interval_comes_from_the_examples(reach, verdict):
    interval = {"gain_low": 2 - reach, "gain_high": 2 + reach, "collapsed": 1}
    more = {("shifted", metric): value for metric, value in interval.items()}
    runs = [
        *on_track("blind", 5, 5, 0, budget=0),
        *on_track("recall", 3, 3, 0, budget=0, more=more),
    ]
    (board,) = boards_of(results(published=runs))
    (finding,) = board.gains.values()
    # Each task's reach is a tenth of that on the common scale, and two tasks divide it by √2.
    assert finding.ends[1] - 0.2 == pytest.approx(reach / 10 / 2**0.5, rel=0.01)
    assert (finding.verdict, finding.difference.seeds_to_clear(1, 1)) == (verdict, None)
    row = cells(grids(board)[0])["recall"]
    assert [str(row[name]) for name in ("mean", "fit")] == ["0.70", "3.00 collapsed"]


@pytest.mark.parametrize(("share", "text"), [(0, "5.00 off"), (0.01, "5.00")])
def test_a_method_that_adapted_nothing_is_marked_off(share, text):
    more = {("shifted", "adapted_share"): share}
    runs = [*on_track("blind", 5, 5), *on_track("recall", 5, 5, more=more)]
    (board,) = boards_of(results(published=runs))
    grid = grids(board)[0]
    assert [str(cells(grid)[name]["fit"]) for name in ("blind", "recall")] == ["5.00", text]
    assert ("is off" in grid.key) == (share == 0)
    assert cells(grid)["recall"]["verdict"].text == ("equivalent" if share else "off")


def test_a_method_that_adapted_on_one_task_keeps_its_verdict():
    off = on_track("recall", 5, more={("shifted", "adapted_share"): 0})
    runs = [*on_track("blind", 5, 5), *off, *on_track("recall", None, 5)]
    (board,) = boards_of(results(published=runs))
    assert cells(grids(board)[0])["recall"]["verdict"].text == "equivalent"


def test_a_published_method_whose_learner_has_no_baseline_is_explained():
    runs = [*on_track("blind", 8, 6), *on_track("recall", 4, 7), *on_track("recall-b", 3, 3)]
    (board,) = boards_of(results(published=runs))
    grid = grids(board)[0]
    assert [note.split(".")[0] for note in grid.notes] == ["No gain is shown for recall-b"]
    assert str(cells(grid)["recall-b"]["gain"]) == ""


def test_markdown_and_the_figure_need_only_published_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("transferbench.report.published.PUBLISHED", tmp_path)
    assert published_markdown("lines", REGISTRY) == "No rows are published for `lines-v1`.\n"
    assert published_figure("lines", REGISTRY) is None
    write_rows(tmp_path / "toy", *PUBLISHED, *on_track("<b>|x", 9, 9), Runs("crawl", [0] * 3))
    text, figure = published_markdown("lines", REGISTRY), published_figure("lines", REGISTRY)
    assert "| 1 | recall-b | 0.70 ± 0.02 | +0.10 ± 0.00 | 3.00 | 3.00 | better | B |" in text
    assert (r"| \<b\>\|x |" in text, "crawl" in text) == (True, False)
    assert all(words in figure for words in ("B, 3 steps a task", "told the context", "&lt;b&gt;"))


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0"), (4.21, "4.2"), (950, "950"), (288_000, "288k"), (1.6e6, "1.6M")]
)
def test_costs_are_short(count, text):
    assert compact(count) == text

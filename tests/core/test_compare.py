"""`transferbench compare`, from folders to tables."""

import csv
import hashlib
import json
import re
import shutil

import pytest

import toy
from rows import REGISTRY, Runs, write_rows
from support import run
from toy import run_toy
from transferbench import main
from transferbench.compare.comparison import Comparison
from transferbench.compare.differences import Interval
from transferbench.compare.formats import Table, as_csv, as_latex, as_markdown
from transferbench.compare.inputs import read_inputs
from transferbench.compare.page import comparison_page
from transferbench.compare.tables import pairs, tables
from transferbench.registry import discover
from transferbench.report.results import COLUMNS

BASELINE, BETTER = Runs("descent", [8] * 5), Runs("crawl", [3, 4, 5, 6, 7])


def compare(out, *arguments):
    return main(["compare", *map(str, arguments), "--out", str(out)], [toy.register])


def comparison(*folders, published=False):
    return Comparison(read_inputs(folders, REGISTRY, published), REGISTRY)


def matches(*folders):
    return [tuple(row[1:4]) for row in pairs(comparison(*folders)).rows]


def table(out, name):
    with (out / "tables" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def rows_of(runs, folder, *beside):
    folder.mkdir(parents=True)
    for name in ("results.csv", *beside):
        shutil.copy(runs / name, folder)
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The baseline, another method, and that method on another task of the same name."""
    top = tmp_path_factory.mktemp("runs")
    assert run_toy(top / "baseline", "--methods", "descent") == 0
    assert run_toy(top / "new" / "same", "--methods", "crawl") == 0
    assert run_toy(top / "new" / "other", "--methods", "crawl", "--set", "slope=9") == 0
    return top


@pytest.fixture
def published(runs, tmp_path, monkeypatch):
    top = rows_of(runs / "baseline", tmp_path / "published" / "toy", "identities.json").parent
    for module in ("report.labels", "report.published", "compare.inputs"):
        monkeypatch.setattr(f"transferbench.{module}.PUBLISHED", top)
    return top


def test_the_tables_by_hand(tmp_path, capsys):
    folder = write_rows(tmp_path / "in", BASELINE, BETTER, Runs("<b>mine", [0, 1]))
    (tmp_path / "figures").mkdir()
    for name in ("7-gone-1-source.pdf", "mine.pdf"):
        (tmp_path / "figures" / name).write_bytes(b"%PDF")
    assert compare(tmp_path, folder) == 0
    _, row, _ = table(tmp_path, "methods")
    numbers = [float(row[name]) for name in ("source", "shifted", "drop", "gain", "train seconds")]
    assert numbers == pytest.approx([0.9, 0.5, 0.4, 0.3, 5])
    assert row["needs at test time"] == "patience"

    row, few = table(tmp_path, "pairs")
    header = "experiment variant method against seeds difference low high p verdict seeds_needed"
    assert list(row) == header.split()
    assert list(row.values())[:5] == ["fit", "", "crawl", "descent", "5"]
    # The differences have a standard error of √0.005, and Student's t is 2.776.
    numbers = [float(row[name]) for name in ("difference", "low", "high", "p")]
    assert numbers == pytest.approx([0.3, 0.1037, 0.4963, 0.0132], abs=1e-4)
    assert (row["verdict"], few["verdict"], few["low"]) == ("better", "undecided", "")

    ranked = table(tmp_path, "aggregates")
    assert [entrant["method"] for entrant in ranked] == ["<b>mine", "crawl", "descent"]
    assert (ranked[1]["gain low"], ranked[1]["P(improvement)"]) == (row["low"], "1.0")
    assert table(tmp_path, "mechanisms")[0] == {
        "mechanism": "gradients",
        "toy (paper)": "crawl +0.30",
    }
    assert "Better: crawl (+0.30). Undecided: <b>mine (+0.75)." in capsys.readouterr().out
    assert "<b>mine" not in (tmp_path / "report.html").read_text()
    assert {path.suffix for path in tmp_path.glob("tables/pairs.*")} == {".csv", ".md", ".tex"}
    figures = {path.name: path.read_bytes()[:4] for path in tmp_path.glob("figures/*")}
    assert set(figures.values()) == {b"%PDF"}
    assert len(figures) > 4
    assert ("mine.pdf" in figures, "7-gone-1-source.pdf" in figures) == (True, False)


def test_a_parent_folder_keeps_each_runs_task(runs):
    assert matches(runs) == [("slope=3.0", "crawl", "descent")]
    found = comparison(runs)
    assert [section.title[-10:] for section in found.sections] == ["slope=3.0)", "slope=9.0)"]
    assert "fit slope=9.0: there is no run of descent" in found.notes[0]


def test_rows_meet_runs_on_their_own_task_only(runs, tmp_path):
    rows = rows_of(runs / "baseline", tmp_path / "a" / "b", "identities.json").parent
    assert matches(rows, runs / "new" / "same") == [("", "crawl", "descent")]
    assert matches(rows, runs / "new" / "other") == []


def test_rows_of_an_unknown_task_meet_no_run(runs, tmp_path):
    found = comparison(rows_of(runs / "baseline", tmp_path / "rows"), runs / "new" / "same")
    assert found.pairs == []
    assert "no identities.json" in found.notes[0]


def test_the_task_hashes_of_format_1_are_still_read(runs, tmp_path):
    config = json.loads(next(runs.glob("baseline/**/config.json")).read_text())
    hashed = hashlib.sha256(json.dumps([config["task_settings"], {}]).encode()).hexdigest()[:12]
    rows = rows_of(runs / "baseline", tmp_path / "rows")
    stored = {"format_version": 1, "task_ids": {config["config_id"]: hashed}}
    (rows / "tasks.json").write_text(json.dumps(stored))
    assert len(matches(rows, runs / "new" / "same")) == 1
    assert matches(rows, runs / "new" / "other") == []


def test_the_order_of_rows_changes_no_table(tmp_path):
    folder = write_rows(tmp_path, BASELINE, BETTER)
    before = tables(comparison(folder))
    header, *lines = (folder / "results.csv").read_text().splitlines()
    (folder / "results.csv").write_text("\n".join([header, *reversed(lines)]))
    assert tables(comparison(folder)) == before


def test_rows_compare_as_their_runs_do_even_when_a_spreadsheet_saved_them(runs, tmp_path):
    rows = rows_of(runs / "baseline", tmp_path / "rows", "identities.json")
    header, _, rest = (rows / "results.csv").read_text().partition("\n")
    messy = f"\ufeffOur runs\n\n{header.upper()}\n\n{rest}".replace(",", ";").replace(".", ",")
    (rows / "results.csv").write_text(messy, newline="\r\n")
    new = runs / "new"
    assert tables(comparison(rows, new)) == tables(comparison(runs / "baseline", new))


def test_a_grid_that_changes_nothing_is_one_task(tmp_path):
    assert run_toy(tmp_path, "--grid", "failing_seed=1000,2000") == 0
    (ranking,) = comparison(tmp_path).rankings
    assert (len(ranking.tasks), set(ranking.entrants)) == (1, {"descent", "crawl"})


def test_a_grid_over_a_setting_pairs_equal_values_and_ranks_nothing(tmp_path):
    assert run_toy(tmp_path, "--grid", "lr=0.1,0.01") == 0
    found = comparison(tmp_path)
    assert [pair.baselines[0].variant for pair in found.pairs] == [["lr=0.1"], ["lr=0.01"]]
    assert found.rankings == []
    assert "none is the default" in found.notes[0]


def test_a_grid_for_one_method_ranks_each_value(tmp_path):
    assert run_toy(tmp_path, "--grid", "crawl.lr=0.05,0.01") == 0
    (ranking,) = comparison(tmp_path).rankings
    assert set(ranking.entrants) == {"descent", "crawl lr=0.05", "crawl lr=0.01"}


def test_a_replication_is_kept_apart_and_a_copy_counts_once(tmp_path):
    first = write_rows(tmp_path / "first", BASELINE, BETTER)
    again = write_rows(tmp_path / "again", Runs("crawl", [9, 9, 9]))
    more = write_rows(tmp_path / "more", Runs("crawl", [7, 5], first_seed=4))
    found = comparison(first, again, more, first)
    rows = pairs(found).rows
    assert [(row[1], row[4]) for row in rows] == [("", 5), (f"(repeated in {again})", 3)]
    assert [len(pair.contenders[0].shifted.scores) for pair in found.pairs] == [6, 3]
    assert [row[5] for row in rows] == pytest.approx([0.3, -0.1])
    assert f"{again} repeats seeds of crawl on fit with other scores" in found.notes[0]
    assert f"1 run(s) in {more} have the same scores" in found.notes[1]


def test_a_method_is_paired_with_the_replicated_baseline_beside_it(tmp_path):
    first = write_rows(tmp_path / "first", BASELINE, BETTER)
    second = write_rows(tmp_path / "second", Runs("descent", [6] * 5), Runs("mine", [5] * 5))
    found = comparison(first, second)
    assert [pair.difference.value for pair in found.pairs] == pytest.approx([0.3, 0.1])
    assert found.rankings[0].entrants["mine"].difference.value == pytest.approx(0.3)
    # The two gains of `mine` differ, so the table must say which baseline is which.
    assert [row[3] for row in pairs(found).rows] == ["descent", f"descent (repeated in {second})"]


def test_the_page_of_all_published_rows_is_small_and_in_order():
    registry = discover()
    found = Comparison(read_inputs([], registry, published=True), registry)
    page, _ = comparison_page(found, tables(found))
    assert len(page.encode()) < 2_000_000
    headings = ["Leaderboards", "Which mechanism helps where", "The papers' claims", "Details"]
    assert re.findall("<h2>(.*)</h2>", page) == headings
    assert ("google/bert" in page, "bert-L2-H128" in page) == (False, True)


def test_a_heavy_page_leaves_figures_to_the_folder(runs, monkeypatch):
    found = comparison(runs / "baseline")
    whole, pictures = comparison_page(found, tables(found))
    monkeypatch.setattr("transferbench.compare.page._MOST_BYTES", len(whole.encode()) - 1)
    light, kept = comparison_page(found, tables(found))
    assert light.count("<img") < whole.count("<img")
    assert ["<code>figures/</code>" in page for page in (whole, light)] == [False, True]
    assert list(map(len, kept.values())) == list(map(len, pictures.values()))


def test_the_terminal_only_counts_the_notes_on_published_rows(tmp_path, monkeypatch, capsys):
    for module in ("compare.inputs", "report.published"):
        monkeypatch.setattr(f"transferbench.{module}.PUBLISHED", tmp_path / "published")
    write_rows(tmp_path / "published" / "toy", BETTER)
    note = "there is no run of descent"
    assert compare(tmp_path / "theirs", "--published") == 0
    printed = capsys.readouterr().out
    assert (note in printed, "The page has 1 note(s)" in printed) == (False, True)
    assert note in (tmp_path / "theirs" / "report.html").read_text()
    yours = write_rows(tmp_path / "yours", Runs("mine", [5] * 5))
    assert compare(tmp_path / "both", yours, "--published") == 0
    printed = capsys.readouterr().out
    assert (note in printed, "The page has" in printed) == (True, False)


def test_published_rows_join_the_runs_that_match_them(runs, published):
    assert len(comparison(runs / "new" / "same", published=True).pairs) == 1
    other = comparison(runs / "new" / "other", published=True)
    assert other.pairs == []
    assert other.notes[0].startswith("No published row has")


@pytest.mark.parametrize(("name", "is_shown"), [("same", True), ("other", False)])
def test_a_report_prints_the_matching_published_rows(runs, published, capsys, name, is_shown):
    assert main(["report", str(runs / "new" / name)], [toy.register]) == 0
    ours, _, theirs = capsys.readouterr().out.partition("Published, on the same task")
    assert ("crawl" in ours, "descent" in theirs) == (True, is_shown)


def test_unfinished_and_damaged_runs_are_named(runs, tmp_path, capsys):
    folder = shutil.copytree(runs / "baseline", tmp_path / "runs")
    next(folder.rglob("seed-0/status.json")).unlink()
    assert "1 run(s) in" in comparison(folder).notes[0]
    (path := next(folder.rglob("seed-1/metrics.jsonl"))).write_text("")
    assert compare(tmp_path / "out", folder) == 2
    assert str(path) in capsys.readouterr().err


@pytest.mark.parametrize("out", [".", "new/..", "baseline", "baseline/report.html"])
def test_a_comparison_never_replaces_a_report(runs, capsys, out):
    before = (runs / "baseline" / "report.html").read_bytes()
    assert compare(runs / out, runs) == 2
    assert capsys.readouterr().err.startswith(f"error: --out {runs / out}")
    assert (runs / "baseline" / "report.html").read_bytes() == before


def test_there_must_be_something_to_compare(tmp_path, capsys):
    (tmp_path / "results.csv").write_text(",".join(COLUMNS))
    for folders, message in (([tmp_path], "no run that has finished"), ([], "give a folder")):
        assert compare(tmp_path / "out", *folders) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_every_format():
    odd = Table("", ["a_b", "c"], [["=1|[x](y)\n\\input{z}&", Interval(-0.5)]])
    assert as_csv(odd) == 'a_b,c,c low,c high\n"\'=1|[x](y)\n\\input{z}&",-0.5,,\n'
    assert r"| =1\|\[x\](y) \\input{z}\& | -0.500 (too few seeds) |" in as_markdown(odd)
    assert r"=1\textbar{}{[}x{]}(y) \textbackslash{}input\{z\}\& & -0.500" in as_latex(odd)


def test_a_sweep_of_all_suites_ends_with_a_comparison(tmp_path):
    assert run(tmp_path, "--suite", "all", "--set", "diagnosed=0") == 0
    suites = {row["suite"].split()[0] for row in table(tmp_path / "comparison", "aggregates")}
    assert suites == {"rl", "metarl", "nlp"}

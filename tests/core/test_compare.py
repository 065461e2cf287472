import csv

import pytest

import toy
from support import run
from toy import run_toy
from transferbench import main
from transferbench.compare.aggregates import Interval
from transferbench.compare.comparison import Comparison
from transferbench.compare.figures import gain_against_cost, overview
from transferbench.compare.formats import Table, as_csv, as_latex, as_markdown
from transferbench.compare.inputs import read_inputs
from transferbench.registry import discover
from transferbench.report.results import COLUMNS


def published(folder, *runs):
    """A results.csv from (method, variant, budget, shifted errors). Source errors are 1."""
    folder.mkdir(exist_ok=True)
    with (folder / "results.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for method, variant, budget, errors in runs:
            labels = ["toy", "fit", "line", method, variant, "", "paper", budget]
            for seed, error in enumerate(errors):
                rows = [("source", "error", 1), ("shifted", "error", error)]
                for row in (*rows, ("all", "train_seconds", len(method))):
                    writer.writerow([*labels, f"{method}{variant}{budget}", seed, "done", 9, *row])
    return folder


def compare(out, *folders):
    return main(["compare", *map(str, folders), "--out", str(out)], [toy.register])


def comparison(folder):
    registry = discover([toy.register])
    return Comparison(read_inputs([folder], registry), registry)


def table(out, name):
    with (out / "tables" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


BASELINE, BETTER = ("descent", "", 9, [8] * 5), ("crawl", "", 9, [3, 4, 5, 6, 7])


def test_scores_drops_and_gains_by_hand(tmp_path, capsys):
    assert compare(tmp_path, published(tmp_path / "in", BASELINE, BETTER)) == 0
    _, row = table(tmp_path, "methods")
    numbers = [float(row[name]) for name in ("source", "shifted", "drop", "gain", "train seconds")]
    assert numbers == pytest.approx([0.9, 0.5, 0.4, 0.3, 5])
    assert row["needs at test time"] == "patience"
    _, row = table(tmp_path, "aggregates")
    assert 0.1 < float(row["gain low"]) < float(row["gain"]) < float(row["gain high"]) < 0.5
    assert row["P(improvement)"] == "1.0"
    assert table(tmp_path, "mechanisms") == [
        {"mechanism": "gradients", "toy (paper)": "crawl +0.30"}
    ]
    assert "Better: crawl (+0.30)" in capsys.readouterr().out
    assert {path.suffix for path in tmp_path.glob("tables/methods.*")} == {".csv", ".md", ".tex"}
    assert all(path.read_bytes()[:4] == b"%PDF" for path in tmp_path.glob("figures/*"))
    assert len(list(tmp_path.glob("figures/*"))) > 3


def test_a_new_method_joins_the_baselines_and_changes_no_score(tmp_path, capsys):
    ours, theirs = published(tmp_path / "ours", BASELINE, BETTER), tmp_path / "theirs"
    compare(tmp_path / "before", ours)
    compare(tmp_path / "after", ours, ours, published(theirs, ("<b>mine", "", 9, [0, 1])))
    *old, new = table(tmp_path / "after", "methods")
    assert old == table(tmp_path / "before", "methods")
    assert float(new["gain"]) == pytest.approx(0.75)
    assert "Too few seeds to tell: <b>mine" in capsys.readouterr().out
    assert "<b>mine" not in (tmp_path / "after" / "report.html").read_text()


def test_variants_keep_their_order_and_a_repeated_run_is_read_from_the_first_folder(tmp_path):
    variants = ["lr=2", "lr=10", "lr=30"]
    first = published(tmp_path / "first", *(("crawl", own, 9, [3]) for own in variants))
    second = published(tmp_path / "second", ("crawl", "lr=2", 9, [7]))
    results = read_inputs([first, second], discover([toy.register])).results
    assert [own.config["variant"] for own in results] == variants
    assert [own.records[1]["value"] for own in results] == [3, 3, 3]


def test_the_overview_marks_the_baseline_on_each_methods_own_tasks(tmp_path):
    easy = [(method, "slope=1", 9, [2] * 5) for method in ("descent", "crawl")]
    (picture,) = overview(comparison(published(tmp_path, BASELINE, *easy)))
    marks = [own.get_segments()[0] for own in picture.figure.axes[0].collections]
    upright = [start[0] for start, end in marks if start[1] != end[1]]
    assert upright == pytest.approx([0.5, 0.8])


@pytest.mark.parametrize("length", [5, 20, 45, 120])
def test_a_legend_of_many_long_names_fits_its_figure(tmp_path, length):
    runs = [(f"{k:a>{length}}", "", 9, [3]) for k in range(16)]
    figure = gain_against_cost(comparison(published(tmp_path, BASELINE, *runs)))[0].figure
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert figure.axes[0].bbox.height / figure.dpi > 1.5


def test_other_budgets_are_never_pooled(tmp_path, capsys):
    compare(tmp_path, published(tmp_path / "in", BASELINE, ("crawl", "", 99, [3] * 5)))
    assert table(tmp_path, "methods")[1]["gain"] == ""
    assert [row["method"] for row in table(tmp_path, "aggregates")] == ["descent"]
    assert "on the same budget and data" in capsys.readouterr().out
    compare(tmp_path, published(tmp_path / "in", BASELINE, BETTER, ("crawl", "", 99, [3] * 5)))
    assert "several budgets, settings or data" in capsys.readouterr().out


def test_runs_on_other_data_get_no_gain_and_unfinished_ones_are_named(tmp_path, capsys):
    run_toy(tmp_path / "a", "--methods", "descent")
    run_toy(tmp_path / "b", "--methods", "crawl", "--set", "slope=9")
    next(tmp_path.glob("b/*/*/*/seed-0/status.json")).unlink()
    assert compare(tmp_path, tmp_path / "a", tmp_path / "b") == 0
    assert [row["gain"] for row in table(tmp_path, "methods")] == ["", ""]
    assert "1 run(s) in" in capsys.readouterr().out


def test_rows_compare_as_their_runs_do_even_when_a_spreadsheet_saved_them(tmp_path):
    run_toy(tmp_path / "runs")
    header, _, rest = (tmp_path / "runs" / "results.csv").read_text().partition("\n")
    messy = f"\ufeffOur runs\n\n{header.upper()}\n\n{rest}".replace(",", ";").replace(".", ",")
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "results.csv").write_text(messy, newline="\r\n")
    for name in ("runs", "rows"):
        assert compare(tmp_path / f"{name}-out", tmp_path / name) == 0
    assert table(tmp_path / "rows-out", "methods") == table(tmp_path / "runs-out", "methods")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds neither runs nor a results.csv"),
        ("name,score\na,1\n", "is not transferbench's"),
        (",".join(COLUMNS), "no run that has finished"),
        (",".join(COLUMNS) + "\ntoy,fit", "line 2: it is cut short"),
        (",".join(COLUMNS) + "\n" + ",".join("1" * 14) + ",nan", "line 2: the value is nan"),
    ],
)
def test_empty_partial_and_foreign_folders(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "results.csv").write_text(content)
    assert compare(tmp_path / "out", tmp_path) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_every_format():
    own = Table("", ["a_b", "c"], [["=1|[x](y)\n\\input{z}&", Interval(-0.5)]])
    assert as_csv(own) == 'a_b,c,c low,c high\n"\'=1|[x](y)\n\\input{z}&",-0.5,,\n'
    assert r"| =1\|\[x\](y) \\input{z}\& | -0.500 (too few seeds) |" in as_markdown(own)
    assert r"=1\textbar{}{[}x{]}(y) \textbackslash{}input\{z\}\& & -0.500" in as_latex(own)


def test_a_sweep_of_all_suites_ends_with_a_comparison(tmp_path):
    assert run(tmp_path, "--suite", "all", "--set", "diagnosed=0") == 0
    suites = {row["suite"].split()[0] for row in table(tmp_path / "comparison", "aggregates")}
    assert suites == {"rl", "metarl", "nlp"}

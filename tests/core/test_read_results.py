import shutil

import pandas
import pytest

from rows import Runs, write_rows
from toy import run_toy
from transferbench import UsageError, read_results
from transferbench.report.results import COLUMNS

HEADER = ",".join(COLUMNS)
RUN = "toy,fit,line,crawl,,,paper,9,abc,0"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    assert run_toy(out, "--seeds", 2) == 0
    return out


def test_the_table_holds_what_results_csv_does(runs):
    stored = pandas.read_csv(runs / "results.csv", keep_default_na=False, dtype={"config_id": str})
    pandas.testing.assert_frame_equal(read_results(str(runs)), stored)


def test_rows_read_as_their_runs_do_even_when_a_spreadsheet_saved_them(runs, tmp_path):
    header, _, rest = (runs / "results.csv").read_text().partition("\n")
    messy = f"\ufeffOur runs\n\n{header.upper()}\n\n{rest}".replace(",", ";").replace(".", ",")
    (tmp_path / "results.csv").write_text(messy, newline="\r\n")
    pandas.testing.assert_frame_equal(read_results(tmp_path), read_results(runs))


def test_a_parent_gives_runs_and_rows_at_any_depth(runs, tmp_path):
    shutil.copytree(runs, tmp_path / "a" / "b" / "c" / "d")
    write_rows(tmp_path / "a" / "b" / "c" / "d" / "old", Runs("mine", [3, None]))
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    table = read_results(tmp_path)
    assert len(table) == len(read_results(runs)) + 5
    assert table[table.status == "failed"].value.isna().tolist() == [True]


def test_a_part_of_an_out_folder_gives_its_runs(runs):
    (method,) = runs.glob("toy/*/crawl-*")
    for folder, seeds in ((method, {0, 1}), (method / "seed-1", {1})):
        table = read_results(folder)
        assert (set(table.method), set(table.seed)) == ({"crawl"}, seeds)


def test_a_run_that_is_found_twice_is_warned_of(tmp_path):
    for name in "ab":
        write_rows(tmp_path / name, Runs("crawl", [3]))
    with pytest.warns(UserWarning, match="1 run.* in several folders"):
        assert len(read_results(tmp_path)) == 8


def test_the_trials_of_a_tuning_are_no_results(tmp_path):
    write_rows(tmp_path / "final", Runs("crawl", [3]))
    trials = write_rows(tmp_path / "tuning" / "trials", Runs("descent", [3]))
    (trials.parent / "tuning.json").write_text("{}")
    with pytest.warns(UserWarning, match="trials of `transferbench tune`"):
        assert set(read_results(tmp_path).method) == {"crawl"}
    for folder in (trials, trials.parent):
        with pytest.raises(UsageError, match="no results"):
            read_results(folder)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "holds neither runs nor a results.csv"),
        (["name,score", "a,1"], "is not transferbench's"),
        ([HEADER, "toy,fit"], "line 2: 2 cells"),
        ([HEADER, f"{RUN},done,9,all,error,nan"], "line 2: the value is nan"),
        ([HEADER, f"{RUN},done,last,all,error,1"], "line 2: the step is 'last'"),
        ([HEADER, f"{RUN},running,9,all,error,1"], "line 2: the status is 'running'"),
        ([HEADER, f"{RUN},done,9,all,error,1", f"{RUN},done,9,all,error,2"], "line 3 contradicts"),
        ([HEADER, f"{RUN},done,9,all,error,1", f"{RUN},failed,0,,,"], "line 3 contradicts"),
    ],
)
def test_empty_damaged_and_foreign_folders(tmp_path, lines, message):
    if lines:
        (tmp_path / "results.csv").write_text("\n".join(lines))
    with pytest.raises(UsageError, match=message):
        read_results(tmp_path)

import re
import runpy

import pytest

from support import ROOT
from transferbench.report.results import Result

PUBLISH = runpy.run_path(str(ROOT / "benchmarks" / "publish.py"))
PAGES = pytest.mark.parametrize("path", PUBLISH["PAGES"], ids=lambda path: path.name)


@pytest.fixture(scope="module")
def published():
    return PUBLISH["published"]()


@PAGES
def test_tables_agree_with_the_published_rows(path, published):
    """If this fails, run benchmarks/publish.py."""
    page = path.read_text(encoding="utf-8")
    assert PUBLISH["with_tables"](page, published) == page


def test_an_edited_figure_is_noticed(published):
    page = (ROOT / "docs" / "rl.md").read_text(encoding="utf-8")
    edited = re.sub(r"(?m)(^\| adapter \|.*?)±", r"\g<1>9 ±", page)
    assert edited != page == PUBLISH["with_tables"](edited, published)


def test_thinning_keeps_final_scores_and_the_main_curves():
    names = [("source", "aer"), ("source", "distance"), ("interpolation", "aer")]
    records = [{"step": n, "split": split, "metric": own} for n in (0, 9) for split, own in names]
    result = Result(None, {"report": {"metrics": ("aer", "distance")}}, "done", None, records)
    assert PUBLISH["thinned"](result).records == [records[0], *records[3:]]


@PAGES
def test_links_lead_somewhere(path):
    for target in re.findall(r"\]\(([^)#]+)", path.read_text(encoding="utf-8")):
        assert (path.parent / target).exists()

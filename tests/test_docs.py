import re
import runpy

import pytest

from support import ROOT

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


@PAGES
def test_links_lead_somewhere(path):
    for target in re.findall(r"\]\(([^)#]+)", path.read_text(encoding="utf-8")):
        assert (path.parent / target).exists()

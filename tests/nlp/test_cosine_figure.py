import runpy

import pandas
import pytest

from support import ROOT
from transferbench import read_results

COSINES = runpy.run_path(str(ROOT / "benchmarks" / "cosines.py"))


def rows(method, seed=0, split="shifted", variant="", **values):
    run = {"experiment": "x", "method": method, "config_id": method + variant, "variant": variant}
    run |= {"seed": seed, "split": split, "status": "done", "step": 1}
    return [{**run, "metric": name, "value": value} for name, value in values.items()]


def test_each_gain_is_set_against_the_cosine_of_its_methods_step():
    table = [
        *rows("dynamic", gain=0.25, bits_per_byte=0.75, step_cosine=0.3),
        *rows("tent", gain=-0.01, cosine=0.9, step_cosine=-0.2),
        *rows("ttt", gain=0.01, cosine=0.4),
        *rows("ttt", seed=1, gain=0.03, cosine=0.6),
        # None of these says how a step on a shift was aligned.
        *rows("ttt", split="source", gain=0.5, cosine=0.5),
        *rows("ttt", variant="weights=norms", gain=0.5, cosine=0.5),
        *rows("ttt", seed=2, gain=0, cosine=0.9, adapted_share=0),
        *rows("averaged", gain=0.5, cosine=0.5),
    ]
    found = COSINES["points"](pandas.DataFrame(table))
    assert list(found.method) == ["dynamic", "tent", "ttt"]
    assert list(found.cosine) == pytest.approx([0.3, -0.2, 0.5])
    assert list(found.gain) == pytest.approx([25, -1, 2])
    # The ranks are 2, 1, 3 and 3, 1, 2, so the correlation is 1 − 6·2 / (3·8).
    assert COSINES["correlation"](found) == "Spearman 0.50, over 3 points on 1 shifts"
    assert len(COSINES["figure"](found, "").figure.axes[0].collections) == 3


@pytest.mark.parametrize("name", ["cosines.svg", "nlp-results.md"])
def test_the_docs_give_the_correlation_of_the_published_rows(name):
    """If this fails, run benchmarks/cosines.py docs/cosines.svg."""
    found = COSINES["points"](read_results(COSINES["PUBLISHED"]))
    assert COSINES["correlation"](found) in (ROOT / "docs" / name).read_text(encoding="utf-8")

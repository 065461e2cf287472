import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toy
from support import results, run
from transferbench.report.statistics import estimate


def test_interval_by_hand():
    # The standard deviation is 1, and Student's t for two degrees of freedom is 4.303.
    three = estimate([1, 2, 3])
    assert (three.mean, three.margin) == pytest.approx((2, 4.303 / 3**0.5), abs=1e-3)


def test_two_seeds_get_no_interval():
    assert estimate([1, 2]).margin is None


def test_intervals_over_three_seeds_hold_the_true_mean_as_often_as_they_say():
    samples = map(estimate, np.random.default_rng(0).normal(size=(2000, 3)))
    assert np.mean([abs(found.mean) <= found.margin for found in samples]) == pytest.approx(
        0.95, abs=0.02
    )


@given(st.lists(st.floats(-100, 100), min_size=3, max_size=9), st.floats(-100, 100))
def test_a_shift_moves_the_mean_and_not_the_margin(values, shift):
    before, after = estimate(values), estimate([value + shift for value in values])
    assert (after.mean - shift, after.margin) == pytest.approx(
        (before.mean, before.margin), abs=1e-8
    )


def test_the_page_is_self_contained_and_lists_departures(tmp_path):
    run(tmp_path, "--suite", "toy", "--experiment", "slopes", plugins=[toy.register])
    page = (tmp_path / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 6  # Three kinds of figure on two splits.
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    assert "<td>steps</td><td>20</td><td>1000</td>" in page


def test_names_stay_text(tmp_path, capsys):
    name = "=1+$x^$<script>[/b]/../x"

    def register(registry):
        registry.add_method("toy", name, toy.Descent)

    out = tmp_path / "out"
    assert run(out, "--suite", "toy", "--methods", name, plugins=[register, toy.register]) == 0
    assert {row["method"] for row in results(out)} == {f"'{name}"}
    assert "<script>" not in (out / "report.html").read_text()
    assert "[/b]" in capsys.readouterr().out
    assert len(list(out.glob("toy/*/*/seed-0"))) == 1

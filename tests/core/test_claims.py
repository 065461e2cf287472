import pytest
import yaml

from rows import REGISTRY, Runs, write_rows
from transferbench import UsageError
from transferbench.compare.inputs import read_inputs


def untrained(method, gain, error):
    """Three orders with one gain, whose interval over the examples has this standard `error`."""
    figures = {"gain": gain, "gain_low": gain - 1.96 * error, "gain_high": gain + 1.96 * error}
    more = {("shifted", metric): value for metric, value in figures.items()}
    return Runs(method, [5, 5, 5], budget=0, more=more)


RUNS = [
    untrained("sure", gain=3, error=1),
    untrained("unsure", gain=1, error=2),
    Runs("descent", [5, 6, 7]),
    Runs("lower", [2, 3.1, 3.9]),
    Runs("alike", [5.1, 6.11, 7.09]),
    Runs("noisy", [2, 9, 6]),
    Runs("longer", [1, 1, 1], budget=99),
]
ROWS = {"experiment": "fit", "preset": "paper", "split": "shifted", "metric": "error"}


def contrast(method, expect, **more):
    stated = {"against": {"method": "descent"}, "expect": expect, "margin": 0.5}
    return {"rows": {**ROWS, "method": method}, **stated, **more}


@pytest.fixture
def judge(tmp_path):
    def judged(*contrasts, **stated):
        entry = {"suite": "toy", "claim": "It is so", **stated}
        entry |= {"contrasts": list(contrasts)} if contrasts else {}
        (write_rows(tmp_path, *RUNS) / "claims.yaml").write_text(yaml.safe_dump([entry]))
        return read_inputs([tmp_path], REGISTRY).claims[0]

    return judged


@pytest.mark.parametrize(
    ("method", "holds", "fails"),
    [
        ("lower", {"lower", "not higher"}, {"higher", "not lower", "equal"}),
        ("alike", {"equal", "not higher", "not lower"}, {"higher", "lower"}),
        ("noisy", set(), set()),
    ],
)
def test_each_expectation(judge, method, holds, fails):
    for expect in ("higher", "lower", "equal", "not higher", "not lower"):
        verdict = (
            "holds" if expect in holds else "does not hold" if expect in fails else "undecided"
        )
        assert judge(contrast(method, expect)).verdict == verdict


@pytest.mark.parametrize(
    ("methods", "more", "verdict"),
    [
        (["lower", "noisy"], {}, "undecided"),
        (["lower", "absent"], {}, "undecided"),
        (["lower", "noisy", "alike"], {}, "does not hold"),
        (["lower", "noisy", "alike"], {"at_least": 1}, "holds"),
        (["lower", "alike"], {"average": True}, "holds"),
        ("absent", {}, "not tested"),
    ],
)
def test_a_claim_over_several_rows(judge, methods, more, verdict):
    assert judge(contrast(methods, "lower", **more)).verdict == verdict


def test_an_average_is_named_after_all_that_it_holds(judge):
    (figure,) = judge(contrast(["lower", "alike"], "lower", average=True)).entry()["figures"]
    assert figure["test"] == (
        "fit (paper), mean error of lower minus descent and error of alike minus descent on shifted"
    )


def test_figures_by_hand_replace_what_was_typed(judge):
    # The scores are 6 ± 1, so the error is 1 / √3, and Student's t is 4.303.
    entry = judge(contrast("descent", "higher", against=2), verdict="does not hold").entry()
    (figure,) = entry["figures"]
    assert [figure[key] for key in ("difference", "low", "high")] == [4, 1.516, 6.484]
    assert entry["verdict"] == "holds"
    assert entry["evidence"] == "fit (paper), shifted error of descent minus 2: +4.0 (1.5 to 6.5)."


def test_a_second_look_widens_the_interval_and_can_cost_the_verdict(judge):
    # The error is 1 / √3. With half of the 5% for each look, Student's t is 6.205 and not 4.303.
    stated = contrast("descent", "higher", against=3)
    assert judge(stated).verdict == "holds"
    entry = judge(stated, looks=2).entry()
    (figure,) = entry["figures"]
    assert [figure["low"], figure["high"]] == pytest.approx([3 - 3.583, 3 + 3.583], abs=0.001)
    assert (entry["verdict"], entry["looks"]) == ("undecided", 2)
    assert "Corrected for 2 looks." in entry["evidence"]


@pytest.mark.parametrize("expect", ["higher", "not higher"])
def test_a_wider_interval_does_not_turn_a_lead_within_the_margin_into_a_lead(judge, expect):
    # The lead is 5, give or take 2.5 at one look and 3.6 at two. The margin is 8.
    stated = contrast("descent", expect, against=1, margin=8)
    assert judge(stated).verdict == ("does not hold" if expect == "higher" else "holds")
    assert judge(stated, looks=2).verdict == "undecided"


def test_the_seeds_needed_allow_for_the_look_that_they_add(judge):
    # The lead is 1 and the spread 1, so n seeds do when t(1 - 0.025 / looks) + t(0.8) <= √n.
    # That takes 10 seeds for one look, 13 for two and 14 for three.
    stated = contrast("descent", "higher", against=5)
    assert [judge(stated, looks=looks).seeds_needed for looks in (1, 2)] == [13, 14]


@pytest.mark.parametrize("looks", [0, 1.5, True, "two", 10**400])
def test_looks_are_a_count(judge, looks):
    with pytest.raises(UsageError, match="claim 1: looks must be from 1 to 1,000"):
        judge(contrast("lower", "lower"), looks=looks)


@pytest.mark.parametrize(
    ("method", "against", "difference", "error", "verdict"),
    [
        ("sure", 0, 3, 1, "holds"),
        ("unsure", 0, 1, 2, "undecided"),
        ("sure", {"method": "unsure"}, 2, 3, "undecided"),
    ],
)
def test_without_training_the_interval_comes_from_the_examples(
    judge, method, against, difference, error, verdict
):
    rows = {**ROWS, "method": method, "metric": "gain"}
    entry = judge({"rows": rows, "against": against, "expect": "higher"}).entry()
    (figure,) = entry["figures"]
    ends = [difference - 1.96 * error, difference + 1.96 * error]
    assert [figure["low"], figure["high"]] == pytest.approx(ends, abs=0.01)
    assert (entry["verdict"], entry["seeds_needed"]) == (verdict, None)


def test_without_training_a_metric_that_has_no_interval_is_refused(judge):
    with pytest.raises(UsageError, match="sure trains nothing on fit"):
        judge(contrast("sure", "higher", against=4))


def test_a_verdict_without_contrasts_is_marked_as_only_stated(judge):
    judged = judge(verdict="holds", evidence="We looked.")
    assert (judged.verdict, judged.evidence) == ("holds (stated, not computed)", "We looked.")


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        (contrast("lower", "hihger"), "Did you mean 'higher'"),
        (contrast("lower", "equal", margin=None), "the margin must be"),
        (contrast("lower", "lower", against={"metod": "x"}), "Did you mean 'method'"),
        (contrast("descent", "lower"), "must differ"),
        (contrast([], "lower"), "a list is empty"),
        (contrast("lower", "lower", at_least=2), "at_least must be from 1 to 1"),
        (contrast("longer", "lower"), "differ in task, data or budget"),
        ("lower", "key: value"),
    ],
)
def test_a_wrong_claim_is_named(judge, stated, message):
    with pytest.raises(UsageError, match=message):
        judge(stated)

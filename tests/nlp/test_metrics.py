import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as reference

from nlp_ttt.metrics import answer_scores, calibration_error, spans
from nlp_ttt.problems import (
    Answer,
    Classification,
    Entities,
    Questions,
    Regression,
    SpanFinding,
    Tagging,
)

PAIRS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), max_size=20)


@given(PAIRS)
def test_correlations_match_scipy(pairs):
    x, y = np.array([(0, 0), (1, 1), *pairs]).T / 4
    scores = Regression().score(x, y)
    assert scores["pearson"] == pytest.approx(stats.pearsonr(x, y)[0], abs=1e-9)
    assert scores["spearman"] == pytest.approx(stats.spearmanr(x, y)[0], abs=1e-9)


def test_constant_predictions_score_zero():
    assert set(Regression().score([2.1, 2.1, 2.1], [1, 2, 3]).values()) == {0}


@pytest.mark.filterwarnings("ignore:y_pred contains", "ignore:A single label")
@given(PAIRS)
def test_class_scores_match_scikit_learn(pairs):
    predicted, true = np.array([(0, 0), *pairs]).T
    assert Classification(tuple(range(5))).score(predicted, true) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(true, predicted),
            "mcc": reference.matthews_corrcoef(true, predicted),
            "mean_recall": reference.balanced_accuracy_score(true, predicted),
            "macro_f1": reference.f1_score(true, predicted, average="macro"),
        }
    )


def test_spans_by_hand():
    assert spans("BIBOIIOB") == {(0, 2), (2, 3), (4, 6), (7, 8)}
    # Of the three true spans one is found, one has a wrong end, and one is missed.
    scores = SpanFinding().score(["BIO", "BOOO"], ["BIO", "BIOB"])
    assert scores == pytest.approx({"precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5})
    assert SpanFinding().score(["O"], ["O"])["f1"] == 0


def test_tags_are_pooled_over_words():
    assert Tagging(("a", "b"), "accuracy").score(["aab", "b"], ["abb", "a"]) == {"accuracy": 0.5}


def test_the_paired_interval_follows_the_changes_and_not_the_scores():
    true = [0, 1] * 200
    before = [1 - label for label in true[:200]] + true[200:]
    after = true[:30] + before[30:390] + [1 - label for label in true[390:]]
    found = Classification((0, 1)).compare(before, after, true)
    assert (found["gain"], found["fixed"], found["broken"]) == pytest.approx((0.05, 30, 10))
    margin = 1.96 * np.sqrt((0.1 - 0.05**2) / 400)
    ends = [found["gain_low"], found["gain_high"]]
    assert ends == pytest.approx([0.05 - margin, 0.05 + margin], abs=0.005)
    same = Classification((0, 1)).compare(before, before, true)
    assert same["gain_low"] == same["gain_high"] == 0


TAG = st.sampled_from(["O", *(f"{role}-{kind}" for role in "BIES" for kind in ("PER", "X-Y"))])


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=6), min_size=1, max_size=3))
def test_typed_scores_match_seqeval_even_on_ill_formed_tags(sentences):
    found, true = ([[pair[side] for pair in words] for words in sentences] for side in (0, 1))
    scores = Entities(("O",)).score(found, true)
    for name in ("f1", "precision", "recall"):
        expected = getattr(seqeval, f"{name}_score")(true, found, zero_division=0)
        assert scores[f"typed_{name}"] == pytest.approx(expected)


def test_a_span_of_the_wrong_type_counts_only_untyped():
    scores = Entities(("O",)).score([["B-PER", "B-LOC"]], [["B-PER", "B-ORG"]])
    assert (scores["typed_f1"], scores["f1"]) == (0.5, 1)


def test_answers_by_hand():
    assert answer_scores("The  Eiffel Tower!", ["Paris", "eiffel tower"]) == (1, 1)
    # Two words are shared, of the prediction's three and the better answer's two.
    assert answer_scores("in old old", ["old old", "in town"]) == (0, 0.8)
    assert answer_scores("", ["Paris"]) == (0, 0)
    scores = Questions().score(["Paris", "red car"], [[("paris", 0)], [("car", -1)]])
    assert scores == pytest.approx({"exact_match": 1 / 2, "f1": (1 + 2 / 3) / 2})


def test_calibration_error_by_hand():
    # The top bin is 0.975 sure and half right. The other is 0.6 sure and wholly right.
    error = calibration_error([1, 0.95, 0.6], [True, False, True])
    assert error == pytest.approx(2 / 3 * 0.475 + 1 / 3 * 0.4)
    assert calibration_error([0.75] * 4, [True, True, True, False]) == 0
    words = Tagging(("a", "b")).calibration([Answer(["a", "a"], False, [1, 1])], [["a", "b"]])
    assert words == {"calibration_error": 0.5}
    assert Regression().calibration([Answer(1.5)], [2]) == {}

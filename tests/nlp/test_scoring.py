"""`transferbench score`, with metrics that are written here, so that nothing is downloaded."""

import csv
import json

import evaluate
import pytest
from datasets import Features, List, Value

from nlp_ttt.scoring import Scorer
from support import run
from transferbench import UsageError, main

SCRIPT = """
import datasets
import evaluate


class Called(evaluate.Metric):
    def _info(self):
        whole = datasets.Value("int32")
        features = datasets.Features({"predictions": whole, "references": whole})
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references, pos_label=0):
        counts = [list(side).count(pos_label) for side in (predictions, references)]
        return {"called": counts[0], "truly": {"so": counts[1]}, "note": "no number"}
"""


@pytest.fixture(scope="module")
def runs(toy_tasks, tmp_path_factory):
    out, task = tmp_path_factory.mktemp("runs"), toy_tasks["classification"]
    files = ("--train", task.train, "--test", task.test, "--model", task.model)
    settings = ("--methods", "ttt", "--set", "step_sizes=1", "--set", "diagnosed=0", "--steps", 1)
    assert run(out, "--suite", "nlp", "--experiment", "custom", *files, *settings) == 0
    return out


def test_a_local_metric_scores_stored_predictions(runs, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path / "modules")
    cache = evaluate.loading.init_dynamic_modules(hf_modules_cache=tmp_path / "modules")
    monkeypatch.setattr(evaluate.loading, "init_dynamic_modules", lambda: cache)
    (script := tmp_path / "called.py").write_text(SCRIPT)
    (path,) = runs.glob("*/*/*/seed-0/predictions.jsonl")
    rows = [r for r in map(json.loads, path.read_text().splitlines()) if r["split"] == "shifted"]
    name, out = max(row["label"] for row in rows), tmp_path / "scores.csv"
    options = ["--set", f"pos_label={name}", "--out", str(out)]
    assert main(["score", str(runs), "--metric", str(script), *options]) == 0
    after, before = (
        [r[k] for r in rows].count(name) for k in ("prediction", "unadapted_prediction")
    )
    with out.open(encoding="utf-8-sig", newline="") as file:
        found = {
            r["metric"]: float(r["value"]) for r in csv.DictReader(file) if r["split"] == "shifted"
        }
    expected = {"called": after, "called_change": after - before, "truly_so": 5}
    assert found == expected | {"truly_so_change": 0}
    assert "| ttt | shifted | called | 1 |" in capsys.readouterr().out
    assert main(["score", str(runs), "--metric", str(script), "--set", "pos_label=absent"]) == 2
    assert "error: nlp / custom" in capsys.readouterr().err  # A folder may hold several tasks.


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["f1"], "--trust-remote-code"), (["f1", "--out", "results.csv"], "--out must be")],
)
def test_no_script_is_fetched_unasked(runs, monkeypatch, capsys, options, cause):
    loaded = []
    monkeypatch.setattr(evaluate, "load", lambda *arguments, **_: loaded.append(arguments))
    assert main(["score", str(runs), "--metric", *options]) == 2
    assert cause in capsys.readouterr().err
    assert not loaded


def received(prediction, label, classes=(), **features):
    """What a metric with these features is given for one example."""
    seen = []

    class Spy(evaluate.Metric):
        def _info(self):
            return evaluate.MetricInfo(description="", citation="", features=Features(features))

        def _compute(self, predictions, references):
            seen.extend([list(predictions), list(references)])
            return {"score": 1}

    row = {"prediction": prediction, "label": label}
    Scorer(Spy(keep_in_memory=True), {}, classes).scores([row], "prediction")
    return seen


WHOLE, NUMBER, TEXT = map(Value, ("int32", "float64", "string"))
ANSWERS = [["paris", 3], ["in paris", 0]]


@pytest.mark.parametrize(
    ("example", "wanted", "expected"),
    [
        ((5, 1), (WHOLE, WHOLE), [[5], [1]]),
        ((0.5, 2.0), (NUMBER, NUMBER), [[0.5], [2.0]]),
        ((["O", "B"], ["B", "B"], ["B", "O"]), (WHOLE, WHOLE), [[1, 0], [0, 0]]),
        ((["O", "B"], ["B", "B"]), (List(TEXT), List(TEXT)), [[["O", "B"]], [["B", "B"]]]),
        (("rome", ANSWERS), (TEXT, TEXT), [["rome"], ["paris"]]),
        (("rome", ANSWERS), (TEXT, List(TEXT)), [["rome"], [["paris", "in paris"]]]),
        (
            ("rome", ANSWERS[:1]),
            (
                {"id": TEXT, "prediction_text": TEXT},
                {"id": TEXT, "answers": {"text": List(TEXT), "answer_start": List(WHOLE)}},
            ),
            [
                [{"id": "0", "prediction_text": "rome"}],
                [{"id": "0", "answers": {"text": ["paris"], "answer_start": [3]}}],
            ],
        ),
    ],
)
def test_a_metric_gets_the_form_that_it_declares(example, wanted, expected):
    assert received(*example, predictions=wanted[0], references=wanted[1]) == expected


def test_a_metric_that_does_not_fit_says_why():
    with pytest.raises(UsageError, match="takes classes, and these runs predict numbers"):
        received(0.5, 2.0, predictions=WHOLE, references=WHOLE)
    with pytest.raises(UsageError, match="takes prediction_scores, references"):
        received(1, 1, prediction_scores=NUMBER, references=WHOLE)

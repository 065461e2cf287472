import json
import re

import pytest

import nlp_ttt
from nlp_ttt.problems import Classification, Regression, SpanFinding, Tagging
from nlp_ttt.reading.rows import Row
from nlp_ttt.tasks.custom import Custom
from nlp_ttt.tasks.labels import untyped_spans
from support import results
from transferbench import UsageError

REVIEWS = "text,label\n" + "the pool is open,Good\nNA,bad\n" * 4


@pytest.fixture
def load(tmp_path, models):
    def data(train, test=None, name="a.csv", **settings):
        for part, content in {"train": train, "test": test or train}.items():
            (tmp_path / f"{part}-{name}").write_text(content)
            settings[part] = str(tmp_path / f"{part}-{name}")
        return Custom.from_values({"model": models["bert"], **settings}).data

    return data


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (REVIEWS, Classification(("bad", "Good"))),
        (
            "premise,hypothesis,gold_label\n" + "a,b,yes\nb,a,no\n" * 3,
            Classification(("no", "yes")),
        ),
        ("review;rating\n" + "a;10\nb;2,0\nc;2\n" * 2, Classification((2, 10))),
        (
            "text,label\n" + "a b,very good\nb c,not good\n" * 3,
            Classification(("not good", "very good")),
        ),
        ("sentence1,sentence2,score\n" + "a,b,0.5\nb,a,-1\n" * 3, Regression()),
        ("tokens,tags\n" + "a b c,B-PER I-PER O\n" * 6, SpanFinding()),
        ("tokens,tags\n" + "a b c,N V N\n" * 6, Tagging(("N", "V"), "accuracy")),
    ],
)
def test_the_kind_of_problem_follows_from_the_labels(load, content, problem):
    assert load(content).problem == problem


def test_a_messy_copy_gives_the_same_data(load):
    messy = (
        "\ufeffMy reviews\r\n\r\n LABEL ;Text\r\n" + "Good;the pool is open\r\n;\r\nbad;NA\r\n" * 4
    )
    assert load(messy, messy.replace("bad", "BAD ")) == load(REVIEWS)
    assert ("NA",) in load(REVIEWS).splits["shifted"].texts


def test_held_out_rows_are_not_trained_on(load):
    data = load("text,label\n" + "".join(f"row {n},{n % 2}\n" for n in range(50)))
    parts = [data.splits[name].texts for name in ("train", "validation", "source")]
    assert [len(part) for part in parts] == [40, 5, 5]
    assert len({text for part in parts for text in part}) == 50


def test_columns_and_classes_can_be_named(load):
    content = "label,body,other,verdict\n" + "x,a,b,-1\nx,b,a,1\n" * 3
    names = {"text_column": "Body", "pair_column": "other", "label_column": "verdict"}
    data = load(content, **names, classes="-1,1")
    assert data.splits["shifted"].examples[:2] == [(("a", "b"), -1), (("b", "a"), 1)]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (
            REVIEWS,
            "text,stars\na,1\n",
            "test-a.csv needs a header that names the column(s) 'label'",
        ),
        (REVIEWS, "text,stars\na,1\n", "--set test_text_column="),
        (REVIEWS, "text,label\na,bad\nb,so-so\n", "test-a.csv, line 3: the label 'so-so' is not"),
        (REVIEWS, "text,label\na,-1\n", "no rows to use: 1 with the hidden label -1"),
        ("text,label\n" + "a,1\nb,-1\nc,0\n" * 3, None, "line 3: the label is -1, which may"),
        (REVIEWS, "text\na\nb\n", "use `transferbench predict`"),
        (REVIEWS + "a,b,bad\n", REVIEWS, "train-a.csv, line 10: 3 cells under a header of 2"),
        (REVIEWS, "text,text_pair,label\na,b,bad\n", "line 2: this has a second text"),
        (REVIEWS, "text,label\n", "test-a.csv has no rows"),
        ("text,label\n" + "a,1\n" * 9, None, "has 1 different label(s)"),
        ("text,label\na,1\nb,0\n", None, "needs at least 6 rows"),
        ("text,score\n" + "a,0.5\n" * 8 + "a,high\n", None, "line 10: label must be a number"),
        ("tokens,tags\n" + "a b c,O O O\n" * 6, "tokens,tags\na b,O\n", "2 words have 1 tags"),
    ],
)
def test_bad_rows_are_named(load, train, test, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(train, test)


@pytest.mark.parametrize(
    "tags",
    [
        "I-PER I-PER I-LOC B-LOC O",
        "B-PER I-PER B-LOC B-LOC O",
        "B-per E-PER S-LOC S-LOC o",
        "B I B B O",
    ],
)
def test_entities_that_touch_stay_apart(tags):
    assert "".join(untyped_spans(Row("", {}), tags.split())) == "BIBBO"


def test_long_sentences_are_cut_between_words_and_lose_none(load):
    words, tags = ["the", "\u200b", "pool,pool,pool", *["open"] * 9], ["N", "V"] * 6
    line = json.dumps({"tokens": words, "tags": tags}) + "\n"
    split = load(line * 6, name="a.jsonl", max_length=8).splits["shifted"]
    assert [len(text) for text in split.texts[:3]] == [2, 2, 6]
    assert [word for text in split.texts for word in text] == words * 6
    assert [tag for piece in split.labels for tag in piece] == tags * 6
    assert split.cut == 6


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("classification", ("retrieval=bm25", "adapted_shares=0.5")), ("spans", ("max_length=8",))],
)
def test_a_saved_model_predicts_as_its_run_did(run_nlp, toy_tasks, tmp_path, kind, settings):
    task = toy_tasks[kind]
    options = ["--experiment", "custom", "--train", task.train, "--test", task.test]
    options += [part for pair in ("step_sizes=0.3", *settings) for part in ("--set", pair)]
    assert run_nlp(*options, "--methods", "ttt") == 0
    assert task.data.problem.main_metric in {row["metric"] for row in results(tmp_path / "out")}
    (folder,) = (tmp_path / "out").glob("*/*/*/seed-0")
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]
    model, texts = nlp_ttt.load(folder), [row["text"] for row in rows]
    assert model.predict(texts) == [row["prediction"] for row in rows]
    assert model.predict(texts, adapt=False) == [row["unadapted_prediction"] for row in rows]
    assert model.predict(texts) != model.predict(texts, adapt=False)
    assert model.predict([]) == []
    if kind == "spans":
        assert len(model.predict([["open", "\u200b"] * 20])[0]) == 40
    for bad in ("one text", [" "], [None]):
        with pytest.raises(UsageError, match="texts"):
            model.predict(bad)

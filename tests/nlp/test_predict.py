"""A checkpoint through the command line: run, predict and export."""

import csv
import json
import shutil

import pytest
import transformers

import nlp_ttt
from checkpoints import TAGS, checkpoint
from nlp_ttt import predicting
from support import results, run
from transferbench import UsageError, main

TEXTS = ["the pool is open", "=anna met paris", 'water, "closed" today', "who lives où ?"]
CLASSES = ("shut", "free")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return checkpoint(folder, head="SequenceClassification", labels=CLASSES)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return checkpoint(tmp_path_factory.mktemp("tagger"), head="TokenClassification", labels=TAGS)


def lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def predict(model, rows, folder, *options):
    source, out = lines(folder / "texts.jsonl", rows), folder / "labelled.jsonl"
    assert main(["predict", *map(str, (model, source, "--out", out, *options))]) == 0
    return read_lines(out)


def piped(model, texts, **options):
    """Each text's scores by label, from transformers alone."""
    pipeline = transformers.pipeline("text-classification", str(model), top_k=None, **options)
    return [{entry["label"]: entry["score"] for entry in found} for found in pipeline(texts)]


def custom(out, model, *options):
    return run(out, "--suite", "nlp", "--experiment", "custom", "--model", model, *options)


def folder_of(out, method):
    (folder,) = out.glob(f"nlp/*/{method}-*/seed-0")
    return folder


def test_without_train_the_checkpoint_is_scored_as_it_comes(classifier, tmp_path, capsys):
    model, out = shutil.copytree(classifier, tmp_path / "model"), tmp_path / "out"
    expected = [max(scores, key=scores.get) for scores in piped(model, TEXTS)]
    labels = [*expected[:3], CLASSES[expected[3] == "shut"]]
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]
    options = ("--test", lines(tmp_path / "test.jsonl", rows), "--set", "step_sizes=0.5")
    assert custom(out, model, *options, "--methods", "source,tent") == 0
    found = {(row["method"], row["metric"]): row["value"] for row in results(out)}
    assert float(found["source", "accuracy"]) == 0.75
    assert {row["budget"] for row in results(out)} == {"0"}
    assert float(found["tent", "updates"]) == 0
    assert float(found["tent", "step_size"]) == 0.5
    assert found["tent", "calibration_error"] != found["source", "calibration_error"]
    tent = folder_of(out, "tent")
    assert (tent / "checkpoint.safetensors").stat().st_size < 2000

    # A later method starts from the finished run, and the run predicts without its data.
    assert custom(out, model, *options, "--methods", "agreement") == 0
    assert nlp_ttt.load(tent).predict(TEXTS, adapt=False) == expected
    checkpoint(model, head="SequenceClassification", labels=CLASSES, seed=1)
    with pytest.raises(UsageError, match="has changed since this run"):
        nlp_ttt.load(tent)


def test_probabilities_equal_the_pipelines(classifier, tmp_path):
    found = predict(classifier, [{"text": text} for text in TEXTS], tmp_path)
    assert [(row["row"], row["text"]) for row in found] == list(enumerate(TEXTS, start=1))
    for row, scores in zip(found, piped(classifier, TEXTS), strict=True):
        assert row["probabilities"] == pytest.approx(scores, abs=1e-6)
        assert row["prediction"] == max(scores, key=scores.get)
        assert row["probability"] == max(row["probabilities"].values())


@pytest.mark.parametrize("suffix", [".json", ".csv", ".TSV"])
def test_every_format_holds_the_same_predictions(classifier, tmp_path, suffix):
    source, out = tmp_path / "texts.txt", tmp_path / f"labelled{suffix}"
    source.write_text("\n".join(TEXTS), encoding="utf-8")
    assert main(["predict", classifier, str(source), "--out", str(out)]) == 0
    expected = nlp_ttt.load(classifier).predict_with_probabilities(TEXTS)
    with out.open(encoding="utf-8", newline="") as file:
        if suffix == ".json":
            rows = json.load(file)
        else:
            rows = list(csv.DictReader(file, delimiter="," if suffix == ".csv" else "\t"))
            assert [row["text"] for row in rows] == [TEXTS[0], f"'{TEXTS[1]}", *TEXTS[2:]]
            assert float(rows[0]["p(free)"]) == expected[0]["probabilities"]["free"]
    assert [float(row["probability"]) for row in rows] == [row["probability"] for row in expected]


def test_a_tagger_gives_entities_and_a_tag_for_every_word_of_a_long_text(tagger, tmp_path):
    words = "anna met the water in paris today".split() * 20  # noqa: SIM905
    (row,) = predict(tagger, [{"text": " ".join(words)}], tmp_path)
    assert len(row["prediction"]) == len(row["probability"]) == len(words)
    assert set(row["probabilities"][-1]) == set(TAGS)
    assert not row["truncated"]
    tags = ["O"] * len(words)
    for entity in row["entities"]:
        assert entity["text"] == " ".join(words[entity["start"] : entity["stop"]])
        tags[entity["start"] : entity["stop"]] = [entity["type"]] * len(entity["text"].split())
    assert tags == [tag[2:] or "O" for tag in row["prediction"]] != ["O"] * len(words)


def test_a_reader_gives_spans_and_a_language_model_bits(tmp_path):
    reader = checkpoint(tmp_path / "reader", head="QuestionAnswering")
    (row,) = predict(reader, [{"question": "who ?", "context": "Anna met Paris."}], tmp_path)
    assert row["prediction"] in "Anna met Paris."
    assert 0 < row["probability"] < 1
    writer = checkpoint(tmp_path / "writer", "gpt2", "CausalLM")
    short, long = predict(writer, [{"text": "the pool"}, {"text": "the pool " * 99}], tmp_path)
    assert long["prediction"] > 50 * short["prediction"] > 0


def test_a_method_adapts_across_the_parts_of_a_file(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "_TEXTS_AT_ONCE", 4)
    texts, settings = TEXTS * 3, {"arrival": 3, "step_sizes": 0.1}
    options = ["--method", "tent", "--set", "arrival=3", "--set", "step_sizes=0.1"]
    found = predict(classifier, [{"text": text} for text in texts], tmp_path, *options)
    whole = nlp_ttt.load(classifier, method="tent", settings=settings)
    expected = [row["probability"] for row in whole.predict_with_probabilities(texts)]
    assert [row["probability"] for row in found] == pytest.approx(expected, abs=1e-6)
    assert expected[-4] > expected[0]


def test_texts_are_read_only_as_they_are_needed(classifier):
    texts = enumerate(("the pool",) for _ in range(10_000))
    next(predicting._records(nlp_ttt.load(classifier), texts))
    assert next(texts)[0] == predicting._TEXTS_AT_ONCE


def test_truncation_is_reported_and_windows_end_it(classifier, tmp_path, capsys):
    rows = [{"text": "the pool " * 40}, {"text": "the pool"}]
    assert [row["truncated"] for row in predict(classifier, rows, tmp_path)] == [True, False]
    assert "saw only a part of 1:" in capsys.readouterr().err
    assert not predict(classifier, rows, tmp_path, "--set", "windows=2")[0]["truncated"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--out", "texts.jsonl"), "would be lost"),
        (("--out", "labelled.xlsx"), "--out must end in"),
        (("--method", "finetune"), "trains a model"),
        (("--method", "tnet"), "Did you mean 'tent'?"),
        (("--method", "ttt"), "--set parent=NAME"),
        (("--set", "arrival=3"), "setting without a method"),
        (("--set", "text_column=body"), "body"),
        (("--method", "tent", "--set", "step_sizes=1e38"), "is not a number"),
    ],
)
def test_a_failure_names_its_cause_and_loses_nothing(
    classifier, tmp_path, monkeypatch, capsys, options, cause
):
    monkeypatch.chdir(tmp_path)
    lines(tmp_path / "texts.jsonl", [{"text": text} for text in TEXTS])
    (tmp_path / "old.csv").write_text("kept")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["predict", classifier, "texts.jsonl", "--out", "old.csv", *options]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_tuned_language_model_is_exported_with_its_new_weights(tmp_path):
    writer, out = checkpoint(tmp_path / "writer", "gpt2", "CausalLM"), tmp_path / "out"
    texts = lines(tmp_path / "texts.jsonl", [{"text": text} for text in TEXTS * 3])
    assert (
        custom(
            out,
            writer,
            "--train",
            texts,
            "--test",
            texts,
            "--methods",
            "finetune",
            "--set",
            "max_length=32",
        )
        == 0
    )
    folder, exported = folder_of(out, "finetune"), tmp_path / "exported"
    assert main(["export", str(folder), str(exported)]) == 0
    before, tuned, after = (
        nlp_ttt.load(path).predict(TEXTS) for path in (writer, folder, exported)
    )
    assert after == pytest.approx(tuned)
    assert sum(after) < sum(before)
    (written,) = transformers.pipeline("text-generation", str(exported))("the", max_new_tokens=2)
    assert written["generated_text"].startswith("the")


@pytest.mark.parametrize("kind", ["classification", "regression", "tagging"])
def test_an_exported_run_predicts_alike_in_a_pipeline(toy_tasks, models, tmp_path, kind, capsys):
    task, out, exported = toy_tasks[kind], tmp_path / "out", tmp_path / "new" / "model"
    data = ("--experiment", "sample")
    if kind != "regression":
        data = ("--train", task.train, "--test", task.test)
    assert custom(out, models["bert"], *data, "--methods", "finetune", "--set", "diagnosed=0") == 0
    folder = folder_of(out, "finetune")
    assert main(["export", str(folder), str(exported)]) == 0
    text = ("the pool is closed", "the pool") if kind == "regression" else "the pool is closed"
    (ours,) = nlp_ttt.load(folder).predict_with_probabilities([text])
    if kind == "tagging":
        pipeline = transformers.pipeline("token-classification", str(exported), ignore_labels=[])
        assert [word["entity"] for word in pipeline(text)] == ours["prediction"]
    elif kind == "regression":
        (scores,) = piped(exported, [{"text": text[0], "text_pair": text[1]}])
        assert list(scores.values()) == pytest.approx([ours["prediction"]], abs=1e-5)
    else:
        assert set(ours["probabilities"]) == {"free", "Shut"}
        assert piped(exported, [text]) == [pytest.approx(ours["probabilities"], abs=1e-6)]
    (again,), expected = nlp_ttt.load(exported).predict([text]), ours["prediction"]
    assert again == (pytest.approx(expected, abs=1e-6) if kind == "regression" else expected)
    assert main(["export", str(folder), str(exported)]) == 2
    assert "exists already" in capsys.readouterr().err

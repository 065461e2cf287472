"""The text track's parts, the work that its runs share, and the choice of its settings."""

import json
from dataclasses import replace
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import nlp_ttt
from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.methods.source import Source
from nlp_ttt.model import TextModel
from nlp_ttt.tasks.shifts import Shift, dealt
from nlp_ttt.track import choices, selecting
from nlp_ttt.track.shifts import CANDIDATES, TRIALS, text_track
from support import FIXTURES, results, run, scores, train
from transferbench import UsageError, main
from transferbench.configs import read_config
from transferbench.registry import discover

MODELS = {"model": str(FIXTURES / "tiny_classifier"), "parent": str(FIXTURES / "tiny_bert")}
DATA = FIXTURES / "corpora"
TINY = ("--data-dir", DATA, *(f"--set={key}={value}" for key, value in MODELS.items()))


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 3)), max_size=80))
def test_parts_share_no_text_and_no_group(texts):
    parts = dealt(((text, 0) for text in texts), 5, 10, 15, key=lambda text: text[0])
    assert all(len(part) <= size for part, size in zip(parts, (5, 10, 15), strict=True))
    assert all(len(set(part)) == len(part) for part in parts)
    for pair in combinations(parts, 2):
        assert not set.intersection(*({text[0] for text, _ in part} for part in pair))


@pytest.mark.parametrize("name", ["clothing", "misspelt", "lowercased", "crossner"])
def test_real_shifts_have_their_sizes_and_never_show_a_test_text(name, real_data):
    parts = Shift(shift=name, data_dir=str(real_data), **MODELS)._parts
    texts = [{text for text, _ in part} for part in (parts.test, parts.development, parts.pool)]
    assert [len(part) for part in texts[:2]] == [1000, 250]
    assert len(set.union(*texts)) == sum(map(len, texts))


def test_too_small_a_test_part_is_refused():
    with pytest.raises(UsageError, match="needs 1,000 examples"):
        Shift(shift="clothing", part="test", data_dir=str(DATA), **MODELS).prepare()


def test_orders_and_later_commands_share_what_no_order_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFERBENCH_CACHE", str(tmp_path / "cache"))
    options = ("--suite", "nlp", "--experiment", "text-misspelt", "--preset", "quick", *TINY)
    options += (
        "--methods",
        "source,ttt,t3a,prior,self-training,tent",
        "--set",
        "tent.step_sizes=0",
    )
    assert run(tmp_path / "first", *options) == 0
    monkeypatch.setattr(TextModel, "logits", None)
    assert run(tmp_path / "second", *options, "--first-seed", 1) == 0
    first, second = (
        {(key[0], key[-1]): value for key, value in scores(tmp_path / name).items()}
        for name in ("first", "second")
    )
    assert {key[0] for key in first if first[key] != second[key]} <= {"t3a"}
    assert first["tent", "accuracy"] == first["source", "accuracy"]


def test_a_setwise_method_follows_fine_tuning_and_its_run_predicts(tmp_path):
    files = ("--train", FIXTURES / "train.csv", "--test", FIXTURES / "test.csv")
    options = ("--suite", "nlp", "--experiment", "custom", "--model", MODELS["parent"], *files)
    assert run(tmp_path, *options, "--methods", "t3a", "--set", "diagnosed=0") == 0
    (folder,) = tmp_path.glob("*/*/*/seed-0")
    rows = [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]
    texts, labels = zip(
        *((r["text"], r["prediction"]) for r in rows if r["split"] == "shifted"), strict=True
    )
    assert nlp_ttt.load(folder).predict(texts) == list(labels)


def test_a_damaged_result_in_the_cache_is_computed_again(tmp_path):
    learner, _ = train(
        Source(diagnosed=0), Shift(shift="misspelt", data_dir=str(DATA), **MODELS), 0
    )
    inputs = learner.inputs["shifted"]
    Frozen(learner.model, tmp_path).outputs(inputs)
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    found = Frozen(learner.model, tmp_path).outputs(inputs).logits
    torch.testing.assert_close(torch.cat(found), torch.cat(learner.model.logits(inputs)))


def test_every_method_has_equal_trials_and_may_decline():
    shelf, track = discover().shelf("nlp"), text_track({})
    references = {name for name in track.methods if shelf.methods[name].mechanism == "reference"}
    assert CANDIDATES.keys() == set(track.methods) - references - {"source"}
    assert {(len(set(values)), values[0]) for _, values in CANDIDATES.values()} == {(TRIALS, 0)}


def test_a_shift_takes_the_best_candidate_of_the_other_corpora():
    gains = {
        "imdb": {0: 0.0, 1: 0.5, 2: -0.1},
        "imdb-skewed": {0: 0.0, 1: 0.0, 2: 0.0},
        "clothing": {0: 0.0, 1: -0.2, 2: 0.03},
        "crossner": {0: 0.0, 1: -0.6, 2: -0.01},
    }
    found = choices.selected("scale", gains)
    assert [entry.chosen for entry in found.values()] == [2, 2, 0, 1]
    assert [entry.ceiling for entry in found.values()] == [1, 0, 2, 0]
    assert choices.selected("scale", {"imdb": gains["imdb"]})["imdb"].chosen == 0
    settings = choices.chosen_settings({"mine": found})
    assert (settings["text-imdb/mine.scale"], settings["text-clothing/mine.scale"]) == (2, 0)


def test_the_published_choices_follow_from_their_trials():
    for method, shifts in choices.read_selection(choices.PUBLISHED).items():
        setting, values = CANDIDATES[method]
        assert choices.selected(setting, {name: shifts[name].gains for name in shifts}) == shifts
        assert {tuple(entry.gains) for entry in shifts.values()} == {values}


def select(out, *arguments):
    options = ("--out", out, "--workers", 1, "--device", "cpu", *TINY, *arguments)
    return main(["select", *map(str, options)])


def test_select_tries_development_parts_resumes_and_adds_methods(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(selecting, "SHIFTS", ["clothing", "misspelt"])
    assert select(tmp_path, "--methods", "t3a") == 0
    assert (
        select(tmp_path, "--methods", "lame", "--candidates", "lame.nearest_neighbours=0,1,2,3")
        == 0
    )
    assert select(tmp_path, "--methods", "t3a") == 0
    assert "6 runs, 6 already done" in capsys.readouterr().err
    found = choices.read_selection(tmp_path / "selection.yaml")
    assert list(found) == ["t3a", "lame"]
    assert list(found["lame"]["clothing"].gains) == [0, 1, 2, 3]
    assert found["t3a"]["clothing"].chosen == found["t3a"]["misspelt"].ceiling
    configs = [json.loads(path.read_text()) for path in tmp_path.rglob("seed-0/config.json")]
    assert [config["task_settings"]["part"] for config in configs] == ["development"] * 12
    best = read_config(tmp_path / "best.yaml")
    assert list(best["methods"]) == ["source", "target-tuned", "commonest", "t3a", "lame"]
    assert best["text-clothing/t3a.supports"] == found["t3a"]["clothing"].chosen
    assert main(["tune", "--track", "text"]) == 2
    assert main(["report", str(tmp_path / "trials")]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--preset standard", "development parts only"),
        ("--set part=test", "development parts only"),
        ("--methods agreement", "has no candidates"),
        ("--candidates tent.step_sizes=0,1,2,3,4", "4 different numbers"),
        ("--candidates tent.step_sizes=1,2,3,4", "the first is 0"),
    ],
)
def test_select_refuses_test_parts_and_unequal_trials(arguments, message, tmp_path, capsys):
    assert select(tmp_path, *arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_the_track_leaves_out_what_a_method_cannot_run_on(tmp_path, capsys):
    track = text_track({})
    models = {"text-clothing": MODELS, "text-gsm8k": {"model": str(FIXTURES / "tiny_gpt2")}}
    stages = [
        replace(s, settings=models[s.experiment]) for s in track.stages if s.experiment in models
    ]
    plugins = [
        lambda registry: registry.add_track(replace(track, name="two", stages=tuple(stages)))
    ]
    options = ("--track", "two", "--data-dir", DATA, "--methods")
    assert run(tmp_path, *options, "source,t3a,dynamic", plugins=plugins) == 0
    assert {(row["experiment"], row["method"]) for row in results(tmp_path)} == {
        *(("text-clothing", "source"), ("text-clothing", "t3a")),
        *(("text-gsm8k", "source"), ("text-gsm8k", "dynamic")),
    }
    del stages[0]
    assert run(tmp_path, *options, "source,t3a", plugins=plugins) == 2
    assert "t3a can run on none of the tasks" in capsys.readouterr().err

"""Models are accepted by what they can do, and adapt correctly whatever their layers."""

import json
import shutil
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import nlp_ttt
from checkpoints import PIECES, Given, checkpoint, real_steps
from nlp_ttt.adaptation.adapters import Choice, LowRankAdapter, PlainAdapter
from nlp_ttt.diagnosis import examine, examine_plainly
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.meta import MetaTrained
from nlp_ttt.methods.tent import Tent
from nlp_ttt.methods.ttt import TTT
from nlp_ttt.pretrained import find_pretrained
from nlp_ttt.problems import Classification
from support import assert_close, train, trainer
from transferbench import UsageError

EXAMPLES = [
    (("the pool is open today . who met anna",), "free"),
    (("anna lives in paris",), "free"),
    (("water ovens closed the pools",), "shut"),
]
CLASSES = ("shut", "free")


def task_on(model, **settings):
    splits = {"train": EXAMPLES, "shifted": EXAMPLES}
    return Given(model=model, problem=Classification(CLASSES), examples=splits, **settings)


def probabilities(answers):
    return np.concatenate([answer.probabilities for answer in answers])


@pytest.mark.parametrize(
    ("family", "options", "path"),
    [
        ("xlm-roberta", {}, LowRankAdapter),
        ("modernbert", {}, LowRankAdapter),  # Its norms and linear layers have no bias.
        ("albert", {}, LowRankAdapter),  # One layer is used again and again.
        ("electra", {}, LowRankAdapter),
        ("deberta", {}, PlainAdapter),  # It has a LayerNorm class of its own.
        ("deberta-v2", {}, PlainAdapter),  # It reads its table of relative positions directly.
        ("deberta-v2", {"legacy": False}, PlainAdapter),
        ("eurobert", {}, PlainAdapter),  # RMSNorm.
    ],
)
def test_every_encoder_takes_true_steps(tmp_path, family, options, path):
    task = task_on(checkpoint(tmp_path, family, **options))
    tuner = FineTune(diagnosed=2).learner(task, trainer(), 1)
    model, inputs = tuner.model, tuner.inputs["shifted"]
    for method in (TTT(maskings=2), TTT(maskings=1, weights="norms")):
        method.check(task)
        adapter = method.adapter(model, [])
        assert type(adapter) is path
        stepped = [real_steps(method, model, [[one]], 0.05).answers([one])[0] for one in inputs]
        assert_close(probabilities(adapter.answer(inputs, Choice(0.05))), probabilities(stepped))
        assert abs(probabilities(stepped) - probabilities(model.answers(inputs))).max() > 1e-4
    assert 0 < abs(tuner.diagnostics(0)["shifted"]["cosine"]) < 1


def test_plain_and_low_rank_diagnoses_agree(tmp_path):
    tuner = FineTune(diagnosed=0).learner(task_on(checkpoint(tmp_path, "albert")), trainer(), 1)
    arguments = tuner.model, tuner.inputs["shifted"], [label for _, label in EXAMPLES]
    assert_close(examine_plainly(*arguments), examine(*arguments))


def test_meta_refuses_layers_without_low_rank_steps(tmp_path):
    with pytest.raises(UsageError, match="meta needs low-rank steps"):
        MetaTrained().learner(task_on(checkpoint(tmp_path, "eurobert")), trainer(), 1)


@pytest.mark.parametrize(
    ("family", "head"), [("bert", ""), ("electra", "PreTraining"), ("llama", "CausalLM")]
)
def test_a_model_without_an_mlm_head_is_fine_tuned_and_adapted_by_tent(tmp_path, family, head):
    """The first is what MiniLM is, and the second ELECTRA's discriminator."""
    task = task_on(checkpoint(tmp_path, family, head))
    task.prepare()
    Tent().check(task)
    tuner, history = train(FineTune(lr=0.02), task, 25)
    assert history.final_scores()["shifted"]["accuracy"] == 1
    assert "shifted" not in tuner.diagnostics(0)
    inputs = tuner.inputs["shifted"]
    adapted = Tent().adapter(tuner.model, []).answer(inputs, Choice(1))
    assert (
        probabilities(adapted).max(1).sum()
        > probabilities(tuner.model.answers(inputs)).max(1).sum()
    )
    with pytest.raises(UsageError, match="--set parent=NAME"):
        TTT().check(task)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return checkpoint(tmp_path_factory.mktemp("tuned"), "bert", "SequenceClassification", CLASSES)


def test_the_parent_lends_its_mlm_head_and_nothing_else(tuned, tmp_path):
    parent = checkpoint(tmp_path, seed=1)
    task = task_on(tuned, parent=parent)
    assert task.prepare()["parent"] == find_pretrained(parent).fingerprints["model"]
    network = TTT().network(task, task.data.problem)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tuned)
    lender = transformers.AutoModelForMaskedLM.from_pretrained(parent)
    assert_close(network.supervised.state_dict(), classifier.state_dict(), tolerance=0)
    assert_close(*(m.cls.predictions.transform.state_dict() for m in (network.language, lender)))
    assert network.language.base_model is network.encoder
    assert network.decoder.weight is network.encoder.get_input_embeddings().weight


def test_a_stranger_is_no_parent(tuned, tmp_path):
    shuffled = checkpoint(tmp_path / "shuffled")
    pieces = [*PIECES[:5], *reversed(PIECES[5:])]
    transformers.BertTokenizer(vocab={p: i for i, p in enumerate(pieces)}).save_pretrained(shuffled)
    for parent, cause in [
        (checkpoint(tmp_path / "albert", "albert"), "its model_type is albert, not bert"),
        (checkpoint(tmp_path / "wide", hidden_size=32), "its hidden_size is 32, not 16"),
        (shuffled, "another vocabulary"),
        (tuned, "has no masked-language-modelling head"),
    ]:
        with pytest.raises(UsageError, match=cause):
            task_on(tuned, parent=parent).prepare()


def test_a_head_is_kept_only_for_its_own_classes(tuned):
    saved = transformers.AutoModelForSequenceClassification.from_pretrained(tuned)

    def keeps_head(classes):
        network = FineTune().network(task_on(tuned), Classification(classes)).supervised
        assert_close(network.bert.state_dict(), saved.bert.state_dict(), tolerance=0)
        return torch.equal(network.classifier.weight, saved.classifier.weight)

    assert keeps_head(CLASSES)
    assert keeps_head((0, 1))
    assert not keeps_head(("cat", "dog"))
    untrained = replace(task_on(tuned), problem=Classification(("cat", "dog")))
    with pytest.raises(UsageError, match=r"is for classification \(shut, free\), and this data"):
        replace(untrained, examples={"shifted": EXAMPLES}).prepare()


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (
            {"model_type": "t5", "architectures": ["T5Model"], "classifier_dropout": 0},
            "no text encoder",
        ),
        ({"model_type": "whisper", "architectures": ["WhisperModel"]}, "no causal language model"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "is never run"),
        ({"problem_type": "multi_label_classification"}, "several labels"),
        ({"id2label": {"0": "same", "1": "same"}}, "two labels of one name"),
        ({"architectures": ["BertForMaskedLM"]}, "has no head for a task"),
        ({"max_position_embeddings": 16}, "max_length must be at most 16"),
    ],
)
def test_a_model_is_refused_before_its_weights_are_downloaded(
    tuned, tmp_path, monkeypatch, entries, cause
):
    def fetch(repository, kind, patterns):
        assert not any(fnmatch("model.safetensors", pattern) for pattern in patterns)
        return tmp_path

    shutil.copytree(tuned, tmp_path, dirs_exist_ok=True)
    config = json.loads(Path(tuned, "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | entries))
    monkeypatch.setattr("nlp_ttt.pretrained.fetch", fetch)
    with pytest.raises(UsageError, match=cause):
        Given(model="someone/model", max_length=32, examples={"shifted": EXAMPLES}).prepare()


def test_a_head_that_the_weights_lack_is_not_made_up(tmp_path):
    checkpoint(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["architectures"] = ["BertForTokenClassification"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match=r"lack classifier\.bias"):
        nlp_ttt.load(tmp_path)

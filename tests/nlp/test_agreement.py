import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlp_ttt
from nlp_ttt.adaptation.adapters import Choice, LowRankAdapter, PlainAdapter
from nlp_ttt.methods.agreement import Agreement, disagreement
from nlp_ttt.methods.averaged import Averaged
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.problems import Regression
from nlp_ttt.tokenizer import Tokenizer
from nlp_ttt.tokens import swapped
from support import assert_close, train
from transferbench.storage.store import Store

TEXTS = st.lists(st.sampled_from(["the", "pool", "is", "[SEP]"]), min_size=1).map(" ".join)


@pytest.fixture(scope="module")
def tuners(toy_tasks):
    return {kind: train(FineTune(), task, 2)[0] for kind, task in toy_tasks.items()}


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_swapping_tokens_equals_encoding_the_other_order(toy_tasks, models, family):
    pretrained = replace(toy_tasks["regression"], model=models[family]).pretrained
    encode = Tokenizer(pretrained, Regression(), 512).encode

    @settings(max_examples=25)
    @given(TEXTS, TEXTS)
    def check(first, second):
        pair, other = encode([(first, second), (second, first)])
        np.testing.assert_equal(tuple(swapped(pair)), tuple(other))
        (single,) = encode([(first,)])
        assert swapped(single) is single

    check()


def test_disagreement_by_hand():
    numbers = torch.tensor([[[1.0]], [[4.0]]], requires_grad=True)
    (loss := disagreement(numbers)).backward()
    assert loss.item() == 1.5**2
    assert numbers.grad.flatten().tolist() == [-3, 0]
    # The mean of (3/4, 1/4) and (1/4, 3/4) is even.
    odds = torch.tensor([[[3.0, 1.0]], [[1.0, 3.0]]])
    assert disagreement(odds.log()).item() == pytest.approx(-math.log(3 / 4 * 1 / 4) / 2)


@pytest.mark.parametrize("kind", ["regression", "classification", "spans"])
def test_low_rank_steps_equal_real_ones(tuners, kind):
    method, tuner = Agreement(test_steps=2, retrieval="random", neighbours=1), tuners[kind]
    model, inputs, source = tuner.model, tuner.inputs["shifted"][:3], tuner.inputs["train"]
    fast = LowRankAdapter(method, model, source)
    unmoved, moved = fast.logits(fast.groups(inputs), [0, 0.05])
    for tokens, logits in zip(inputs, moved, strict=True):
        plain = PlainAdapter(replace(method, reset=False), model, source)
        plain.answer([tokens], Choice(0.05))
        assert_close([logits], plain.moving.logits([tokens]))
    assert (torch.cat(moved) - torch.cat(unmoved)).abs().max() > 1e-4


def predictions(method, tuner, size):
    answers = method.adapter(tuner.model, []).answer(tuner.inputs["shifted"], Choice(size))
    return [answer.prediction for answer in answers]


def test_a_pair_moves_towards_the_mean_of_its_orders_and_averaged_gets_there(tuners):
    tuner = tuners["regression"]
    texts, model = tuner.data.splits["shifted"].texts, tuner.model
    given, other = (
        np.array(model.predict(model.tokenizer.encode([pair[::way] for pair in texts])))
        for way in (1, -1)
    )
    stepped = np.array(predictions(Agreement(masked_views=0), tuner, 0.001))
    assert (np.sign(stepped - given) == np.sign(other - given)).all()
    for size, expected in ((0, given), (1, (given + other) / 2)):
        found = predictions(Averaged(masked_views=0), tuner, size)
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["classification", "spans"])
@pytest.mark.parametrize("method", [Agreement(masked_views=0), Averaged(masked_views=0)])
def test_without_masked_views_a_single_text_is_left_alone(tuners, kind, method):
    tuner = tuners[kind]
    assert predictions(method, tuner, 1) == tuner.model.predict(tuner.inputs["shifted"])


def test_a_saved_averaged_run_predicts_both_orders_alike(run_nlp, tmp_path):
    options = ("--set", "masked_views=0", "--set", "step_sizes=[1]")
    assert run_nlp("--methods", "averaged", *options) == 0
    (folder,) = Store(tmp_path / "out").folders()
    pair, predict = ("the pool is open", "closed today"), nlp_ttt.load(folder.path).predict
    assert np.ptp(predict([pair, pair[::-1]])) < 1e-5 < np.ptp(predict([pair, pair[::-1]], False))


def test_averaged_refuses_settings_that_it_would_ignore(run_nlp, capsys):
    assert run_nlp("--methods", "averaged", "--set", "test_steps=3") == 2
    assert "test_steps cannot be set" in capsys.readouterr().err

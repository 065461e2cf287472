import copy
from dataclasses import replace

import pytest
import torch

from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.ttt import TTT, adapted_logits
from nlp_ttt.similarity import Sample
from nlp_ttt.task import Split
from nlp_ttt.tokens import IGNORED, content_rng
from support import DEVICES, assert_close, fit, resumed_history, train, trainer


def real_steps(method, tuner, tokens, size):
    """Copy the model, train it with SGD on the library's own MLM loss, and predict."""
    model, rng = copy.deepcopy(tuner.model).eval(), content_rng(0, tokens)
    optimizer = torch.optim.SGD(model.shared_parameters(), size)
    for _ in range(method.test_steps):
        masked = tuner.tokenizer.mask([[tokens] * method.maskings], [rng])
        labels = torch.full_like(masked.inputs["input_ids"], IGNORED)
        labels.view(-1)[masked.positions[0]] = masked.targets[0]
        optimizer.zero_grad()
        model.language(**masked.inputs, labels=labels).loss.backward()
        optimizer.step()
    return model(tuner.tokenizer.pad([tokens]))[0].detach()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("test_steps", "maskings"), [(1, 1), (3, 2)])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_low_rank_steps_equal_real_ones(models, family, test_steps, maskings, device):
    method, sizes = TTT(test_steps=test_steps, maskings=maskings), (0.01, 0.05)
    tuner = method.learner(Sample(model=models[family]), trainer(device=device), 1)
    inputs = [*tuner.inputs["source"][:2], *tuner.inputs["shifted"][:2]]
    before = copy.deepcopy(tuner.model.state_dict())
    fast = adapted_logits(method, tuner.model, tuner.tokenizer, inputs, sizes, seed=0)
    assert_close(tuner.model.state_dict(), before, tolerance=0)
    for size, logits in zip(sizes, fast, strict=True):
        assert_close(logits, torch.stack([real_steps(method, tuner, own, size) for own in inputs]))
    assert (fast[0] - fast[1]).abs().mean() > 1e-3


def adapt(method, tuner):
    own = trainer()
    stream, steps = method.test_phase(tuner, own)
    history = fit(own, stream, steps, evaluations=0)
    return list(stream.outputs(0)["predictions"]), history


@pytest.mark.parametrize("method", [TTT(test_steps=0), TTT(step_sizes=(0,))])
def test_no_step_gives_the_unadapted_predictions(task, method):
    rows, _ = adapt(method, train(FineTune(), task, 2)[0])
    assert len(rows) == 28
    for row in rows:
        assert row["prediction"] == pytest.approx(row["unadapted_prediction"], abs=1e-5)


def test_test_labels_and_order_change_no_prediction(task):
    other = replace(task)
    for name in ("source", "shifted"):
        texts, labels = task.splits[name]
        other.splits[name] = Split(texts[::-1], labels)
    first, second = (
        {row["text"]: row["prediction"] for row in adapt(TTT(), train(FineTune(), own, 2)[0])[0]}
        for own in (task, other)
    )
    assert first == pytest.approx(second, abs=1e-5)


def test_the_step_size_is_the_best_on_source_validation(task):
    tuner, sizes = train(FineTune(), task, 2)[0], (0.001, 0.3, 0.03)
    alone = {size: adapt(TTT(step_sizes=(size,)), tuner)[1].final_scores() for size in sizes}
    best = max(sizes, key=lambda size: alone[size]["validation"]["pearson"])
    assert adapt(TTT(step_sizes=sizes), tuner)[1].final_scores() == alone[best]


@pytest.mark.parametrize("at", [5, 20])
def test_the_stream_resumes_exactly(task, tmp_path, at):
    method, tuner = TTT(maskings=16), train(FineTune(), task, 2)[0]
    resumed = resumed_history(
        lambda own: method.test_phase(tuner, own)[0], 40, at, tmp_path / "state", evaluations=0
    )
    assert resumed.records == adapt(method, tuner)[1].records


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_adapts_as_fp32_does(task, device):
    method, own = TTT(test_steps=2), trainer(precision="bf16", device=device)
    tuner = method.learner(task, own, 1)
    arguments = (method, tuner.model, tuner.tokenizer, tuner.inputs["source"], (0, 0.05), 0)
    unadapted, exact = adapted_logits(*arguments)
    with own.autocast():
        _, rounded = adapted_logits(*arguments)
    assert (rounded - exact).abs().mean() < 0.2 * (unadapted - exact).abs().mean()

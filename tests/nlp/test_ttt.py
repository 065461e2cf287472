import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from checkpoints import Given, checkpoint, real_steps
from nlp_ttt.adaptation.adapters import Choice, LowRankAdapter, PlainAdapter
from nlp_ttt.adaptation.retrieval import Retriever
from nlp_ttt.diagnosis import MASKINGS, PROBE_STEP_SIZE, examine
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.source import Source
from nlp_ttt.methods.tent import Tent
from nlp_ttt.methods.ttt import TTT
from nlp_ttt.task import Split
from support import DEVICES, assert_close, fit, resumed_history, train, trainer
from transferbench.planning.recipes import _versions


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
@pytest.mark.parametrize(
    ("method", "kind"),
    [
        (TTT(maskings=1), "regression"),
        (TTT(test_steps=3, maskings=2), "regression"),
        (TTT(test_steps=2, maskings=2, weights="norms"), "spans"),
        (TTT(maskings=1, retrieval="random", neighbours=2), "classification"),
    ],
)
def test_low_rank_steps_equal_real_ones(models, toy_tasks, family, method, kind, device):
    tuner = method.learner(
        replace(toy_tasks[kind], model=models[family]), trainer(device=device), 1
    )
    model, sizes = tuner.model, (0.01, 0.05)
    adapter = LowRankAdapter(method, model, tuner.inputs["train"])
    groups = adapter.groups([*tuner.inputs["source"][:2], *tuner.inputs["shifted"][:2]])
    before = copy.deepcopy(model.network.state_dict())
    fast = adapter.logits(groups, sizes)
    assert_close(model.network.state_dict(), before, tolerance=0)
    for size, logits in zip(sizes, fast, strict=True):
        plain = [real_steps(method, model, [group], size).logits(group[:1])[0] for group in groups]
        assert_close(logits, plain)
    assert (torch.cat(fast[0]) - torch.cat(fast[1])).abs().mean() > 1e-4


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_last_layer_skips_the_tokens_that_no_head_reads(models, task, family):
    tuner = FineTune(diagnosed=0).learner(replace(task, model=models[family]), trainer(), 1)
    network, batch = tuner.model.network.eval(), tuner.model.tokenizer.pad(tuner.inputs["source"])
    lengths = []
    last = network.shared_layers()[-1]
    with last.register_forward_hook(lambda _, __, output: lengths.append(output.shape[1])):
        assert_close(network(batch), network.supervised(**batch).logits)
    assert lengths == [1, batch["input_ids"].shape[1]]


@pytest.fixture(scope="module")
def tuner(toy_tasks):
    return train(FineTune(), toy_tasks["regression"], 2)[0]


def test_a_batch_takes_one_step_together_and_is_then_forgotten(tuner):
    method, inputs = TTT(arrival=3, maskings=64, test_steps=2), tuner.inputs["shifted"][:5]
    answers = PlainAdapter(method, tuner.model, []).answer(inputs, Choice(0.05))
    plain = [
        real_steps(method, tuner.model, [[tokens] for tokens in unit], 0.05).predict(unit)
        for unit in (inputs[:3], inputs[3:])
    ]
    assert [answer.prediction for answer in answers] == pytest.approx(plain[0] + plain[1], abs=1e-5)


def test_without_reset_each_step_builds_on_the_last(tuner):
    method, (first, second) = TTT(reset=False, maskings=1), tuner.inputs["shifted"][:2]
    _, answer = PlainAdapter(method, tuner.model, []).answer([first, second], Choice(0.05))
    twice = real_steps(method, real_steps(method, tuner.model, [[first]], 0.05), [[second]], 0.05)
    assert [answer.prediction] == pytest.approx(twice.predict([second]), abs=1e-5)


def test_tent_lowers_entropy_by_moving_only_the_norms_on_either_path(toy_tasks):
    tuner = train(FineTune(), toy_tasks["classification"], 2)[0]
    method, model, inputs = Tent(arrival=1), tuner.model, tuner.inputs["shifted"][:1]
    adapter = PlainAdapter(method, model, [])
    adapter.answer(inputs, Choice(0.1))
    before, after = (
        method.test_losses(version, [inputs], []) for version in (model, adapter.moving)
    )
    assert after < before
    pairs = zip(model.network.named_parameters(), adapter.moving.network.parameters(), strict=True)
    assert {"LayerNorm" in name for (name, old), new in pairs if not old.equal(new)} == {True}
    (fast,) = LowRankAdapter(method, model, []).logits([inputs], [0.1])
    assert_close(fast, adapter.moving.logits(inputs))


def adapt(method, tuner):
    fitter = trainer()
    stream, steps = method.test_phase(tuner, fitter)
    history = fit(fitter, stream, steps, evaluations=0)
    return list(stream.outputs(0)["predictions"]), history


@pytest.mark.parametrize(
    "method", [TTT(test_steps=0), TTT(step_sizes=(0,)), TTT(test_steps=0, arrival=4, reset=False)]
)
def test_no_step_gives_the_unadapted_predictions(tuner, method):
    rows, _ = adapt(method, tuner)
    assert len(rows) == 28
    for row in rows:
        assert row["prediction"] == pytest.approx(row["unadapted_prediction"], abs=1e-5)


@pytest.mark.parametrize("arrival", [1, 4])
def test_a_step_size_of_zero_declines_and_takes_no_gradient(tuner, arrival, monkeypatch):
    monkeypatch.setattr(TTT, "test_losses", None)
    _, scores = finished_stream(TTT(step_sizes=(0,), arrival=arrival), tuner)
    assert scores["shifted"]["adapted_share"] == 0


@pytest.mark.parametrize("retrieval", ["none", "bm25", "embedding", "random"])
def test_test_labels_order_and_batching_change_no_prediction(task, retrieval, monkeypatch):
    def predictions(version):
        rows, _ = adapt(TTT(retrieval=retrieval, maskings=1), train(FineTune(), version, 2)[0])
        return {row["text"]: row["prediction"] for row in rows}

    first, other = predictions(task), replace(task)
    for name in ("source", "shifted"):
        texts, labels, _ = task.data.splits[name]
        other.data.splits[name] = Split(texts[::-1], labels)
    monkeypatch.setattr("nlp_ttt.adaptation.adapters.KEPT_TOKENS", 1)
    assert predictions(other) == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("arrival", [1, 6])
def test_the_step_size_is_the_best_on_source_validation(tuner, arrival):
    sizes, method = (0.001, 0.3, 0.03), TTT(arrival=arrival, maskings=1)
    alone = {
        size: adapt(replace(method, step_sizes=(size,)), tuner)[1].final_scores() for size in sizes
    }
    best = max(sizes, key=lambda size: alone[size]["validation"]["pearson"])
    assert adapt(replace(method, step_sizes=sizes), tuner)[1].final_scores() == alone[best]


@pytest.mark.parametrize("arrival", [1, 4])
def test_the_gate_lets_only_the_least_confident_through(tuner, arrival):
    method = TTT(step_sizes=(0.05,), adapted_shares=(0.5,), arrival=arrival, maskings=1)
    rows, history = adapt(method, tuner)
    assert history.final_scores()["validation"]["adapted_share"] == 0.5
    threshold = np.median(tuner.model.confidences(tuner.inputs["validation"]))
    confidences = tuner.model.confidences([*tuner.inputs["source"], *tuner.inputs["shifted"]])
    for row, confidence in zip(rows, confidences, strict=True):
        moved = abs(row["prediction"] - row["unadapted_prediction"]) > 1e-5
        assert row["adapted"] == moved == (confidence <= threshold)


def test_confidence_is_that_of_the_least_sure_word(toy_tasks):
    tuner = train(FineTune(), toy_tasks["tagging"], 1)[0]
    (logits,) = tuner.model.logits(inputs := tuner.inputs["source"][:1])
    least = min(max(word.softmax(0).tolist()) for word in logits)
    assert tuner.model.confidences(inputs) == pytest.approx([least])


@pytest.mark.parametrize("order", ["shuffled", "by-label", "mixed"])
def test_stream_orders(tuner, order):
    stream, _ = TTT(reset=False, step_sizes=(0,), order=order).test_phase(tuner, trainer())
    units = [unit for unit in stream.units.values() if not unit.trying]
    names = [name for unit in units for name, _ in unit.examples]
    labels = [tuner.data.splits[n].labels[i] for unit in units for n, i in unit.examples][:14]
    assert (names != sorted(names, reverse=True)) == (order == "mixed")
    assert (labels == sorted(labels)) == (order == "by-label")
    assert sum(unit.opens_a_pass for unit in units) == (1 if order == "mixed" else 2)


def test_retrieval_finds_like_texts_once_each(tuner):
    texts = ["the pool is closed", "the pool is closed", "show your ticket", "the pool is open"]
    encode = tuner.model.tokenizer.encode
    source, (query, stranger) = (
        encode([(text,) for text in texts]),
        encode([("closed pool",), ("oven",)]),
    )

    def found(kind, count, wanted):
        neighbours = Retriever(kind, count, tuner.model, source).neighbours(wanted)
        return [
            [neighbour is text for text in (*source, wanted)].index(True)
            for neighbour in neighbours
        ]

    assert found("bm25", 3, query) == [1, 3, 4]
    assert found("bm25", 1, stranger) == [4]
    assert found("embedding", 1, encode([(texts[2],)])[0]) == [2]
    assert sorted(found("random", 4, query)) == [1, 2, 3, 4]


@pytest.mark.parametrize("at", [5, 30])
@pytest.mark.parametrize("method", [TTT(maskings=2), TTT(maskings=1, arrival=3, reset=False)])
def test_the_stream_resumes_exactly(tuner, tmp_path, method, at, monkeypatch):
    monkeypatch.setattr("nlp_ttt.adaptation.stream._SEPARATE_EXAMPLES", 4)
    method = replace(method, step_sizes=(0.01, 0.03))
    steps = method.test_phase(tuner, trainer())[1]
    resumed = resumed_history(
        lambda fresh: method.test_phase(tuner, fresh)[0],
        steps,
        at,
        tmp_path / "state",
        evaluations=0,
    )
    assert resumed.records == adapt(method, tuner)[1].records


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", [TTT(test_steps=2, maskings=2), TTT(arrival=7, maskings=1)])
def test_bf16_moves_predictions_as_fp32_does_down_to_the_smallest_step(task, method, device):
    def changes(precision):
        tuner = method.learner(task, trainer(precision=precision, device=device), 1)
        adapter, inputs = method.adapter(tuner.model, []), tuner.inputs["source"]
        before, *after = (
            np.array([answer.prediction for answer in adapter.answer(inputs, Choice(size))])
            for size in (0, 1e-5, 1e-2)
        )
        return after - before

    for exact, rounded in zip(changes("fp32"), changes("bf16"), strict=True):
        # They must differ a little, since the gradient is still taken in bf16.
        assert 0 < np.linalg.norm(rounded - exact) < 0.1 * np.linalg.norm(exact)


def test_rounding_to_bf16_is_never_counted_as_a_gain(task):
    tuner = train(FineTune(diagnosed=0), task, 1, precision="bf16")[0]
    rows, _ = adapt(TTT(test_steps=0, step_sizes=(1e-5,), maskings=1), tuner)
    after, before = ([row[key] for row in rows] for key in ("prediction", "unadapted_prediction"))
    assert after == pytest.approx(before, abs=1e-5)
    assert before[:14] != pytest.approx(tuner.predictions["source"], abs=1e-5)


def test_only_test_time_runs_in_bf16_have_a_new_version(task):
    assert _versions(task, TTT(), "bf16") == {"method": 2}
    assert _versions(task, TTT(), "fp32") == _versions(task, FineTune(), "bf16") == {}


def finished_stream(method, tuner):
    stream, steps = method.test_phase(tuner, trainer())
    return stream, fit(trainer(), stream, steps, evaluations=0).final_scores()


@pytest.mark.parametrize("arrival", [1, 7])
def test_a_sweep_records_each_step_sizes_gain_and_chooses_nothing(tuner, arrival):
    method = TTT(arrival=arrival, maskings=1, step_sizes=(0, 0.001, 0.03))
    stream, scores = finished_stream(replace(method, sweep_test_sets=True), tuner)
    usual, usual_scores = finished_stream(method, tuner)
    assert scores == usual_scores
    assert "gain_at_0.03" not in usual.diagnostics(0)["shifted"]
    assert usual.diagnostics(0)["validation"] == stream.diagnostics(0)["validation"]
    alone = [finished_stream(replace(method, step_sizes=(s,)), tuner)[0] for s in (0.001, 0.03)]
    gains = [one.diagnostics(0)["shifted"]["gain"] for one in alone]
    found = stream.diagnostics(0)["shifted"]
    assert [found["gain_at_0.001"], found["gain_at_0.03"]] == pytest.approx(gains, abs=1e-6)
    plot = stream.outputs(0)["plots"][-1]
    assert (plot["heading"], plot["title"]) == ("Gain against step size", "shifted")
    assert plot["x"][1] == pytest.approx([-3, -1.52288])
    assert plot["y"][1] == pytest.approx(gains, abs=1e-5)


def real_cosine(first, second, weights):
    gradients = (torch.autograd.grad(loss, weights) for loss in (first, second))
    vectors = (torch.cat([part.flatten() for part in gradient]) for gradient in gradients)
    return torch.cosine_similarity(*vectors, dim=0).item()


@pytest.mark.parametrize(
    "method", [TTT(maskings=2, retrieval="random"), Tent(arrival=1), Tent(arrival=10)]
)
def test_the_step_cosine_is_that_of_the_methods_real_gradients(toy_tasks, method):
    tuner = train(FineTune(), toy_tasks["classification"], 2)[0]
    stream, _ = finished_stream(replace(method, step_sizes=(0.01,)), tuner)
    model, inputs, labels = tuner.model, tuner.inputs["shifted"], tuner.data.splits["shifted"][1]
    weights, cosines = model.network.shared_parameters(method.weights == "norms"), []
    for start in range(0, 10, method.arrival):
        unit = slice(start, start + method.arrival)
        groups, rngs = stream.adapter.groups(inputs[unit]), model.rngs(inputs[unit])
        step = method.test_losses(model, groups, rngs).mean()
        cosines.append(real_cosine(step, model.task_loss(inputs[unit], labels[unit]), weights))
    found = stream.diagnostics(0)["shifted"]["step_cosine"]
    assert found == pytest.approx(np.mean(cosines), abs=1e-4)


def test_a_language_models_step_is_compared_with_the_next_texts_gradient(tmp_path):
    examples = [(("anna met paris",), None), (("the pool is open",), None)]
    task = Given(model=checkpoint(tmp_path, "gpt2", "CausalLM"), examples={"shifted": examples})
    learner = train(Source(), task, 0)[0]
    stream, _ = finished_stream(TTT(reset=False), learner)
    model, inputs = learner.model, learner.inputs["shifted"]
    losses = (model.self_supervised_losses([[tokens]], []).sum() for tokens in inputs)
    expected = real_cosine(*losses, model.network.shared_parameters())
    assert stream.diagnostics(0)["shifted"]["step_cosine"] == pytest.approx(expected, abs=1e-4)
    assert expected < 0.9


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
@pytest.mark.parametrize("kind", ["regression", "spans"])
def test_per_example_cosines_equal_those_of_real_gradients(models, toy_tasks, family, kind):
    tuner = FineTune().learner(replace(toy_tasks[kind], model=models[family]), trainer(), 1)
    model, inputs = tuner.model, tuner.inputs["shifted"][:3]
    labels = tuner.data.splits["shifted"].labels[:3]
    tables = [
        layer.weight for layer in model.network.modules() if isinstance(layer, torch.nn.Embedding)
    ]
    shared = model.network.shared_parameters()
    inner = [weight for weight in shared if not any(weight is table for table in tables)]
    for tokens, label, found in zip(inputs, labels, examine(model, inputs, labels).T, strict=True):
        language = model.mlm_losses([[tokens] * MASKINGS], model.rngs([tokens])).sum()
        losses = language, model.task_loss([tokens], [label])
        for weights, cosine in zip((inner, shared), (found[1], found[0]), strict=True):
            first, second = (
                torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights, None, True)])
                for loss in losses
            )
            assert_close(cosine, torch.cosine_similarity(first, second, dim=0), 1e-4)
        expected = -PROBE_STEP_SIZE * (first @ second).item()
        assert found[2].item() == pytest.approx(expected, rel=0.1, abs=1e-5)

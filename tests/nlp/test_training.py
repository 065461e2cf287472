import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nlp_ttt.methods.adapter import AdapterHead
from nlp_ttt.methods.aligned import Aligned, cosine
from nlp_ttt.methods.domain import DomainTuned
from nlp_ttt.methods.finetune import FineTune, epoch_batches, rate_factor
from nlp_ttt.methods.joint import Joint
from nlp_ttt.methods.meta import MetaTrained
from nlp_ttt.tasks.custom import Custom
from nlp_ttt.tasks.similarity import Sample
from support import DEVICES, assert_close, fit, resumed_history, train, trainer


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
@pytest.mark.parametrize("kind", ["regression", "classification", "spans"])
def test_the_heads_share_one_encoder_and_tied_embeddings(models, toy_tasks, family, kind):
    tuner, _ = train(AdapterHead(), replace(toy_tasks[kind], model=models[family]), 1)
    network = tuner.model.network
    assert network.language.base_model is network.supervised.base_model
    assert network.decoder.weight is network.encoder.get_input_embeddings().weight


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("method", "kind", "precision"),
    [
        (FineTune, "classification", "fp32"),
        (Joint, "tagging", "fp32"),
        (Aligned, "spans", "bf16"),
        (MetaTrained, "classification", "bf16"),
    ],
)
def test_each_objective_learns_a_toy_rule(toy_tasks, method, kind, precision, device):
    task = toy_tasks[kind]
    _, history = train(method(lr=0.01), task, 50, device=device, precision=precision)
    assert history.final_scores()["source"][task.data.problem.main_metric] > 0.9


@pytest.mark.parametrize("kind", ["regression", "spans"])
@pytest.mark.parametrize("method", [FineTune, partial(Aligned, alignment_weight=5)])
def test_a_batch_in_pieces_has_the_whole_batchs_loss_and_gradient(
    toy_tasks, kind, method, monkeypatch
):
    def first_step():
        tuner = method(max_grad_norm=1e9).learner(toy_tasks[kind], trainer(), 1)
        network, passes = tuner.model.network, []
        network.eval().train = lambda mode=True: None  # No dropout.
        network.register_forward_hook(lambda *_: passes.append(1))
        metrics = tuner.update(0).metrics
        return len(passes), [metrics, *(weight.grad for weight in network.supervised.parameters())]

    passes, whole = first_step()
    use_small_pieces(monkeypatch)
    more_passes, summed = first_step()
    assert more_passes > passes == 1
    assert_close(summed, whole)


def use_small_pieces(monkeypatch):
    monkeypatch.setattr("nlp_ttt.methods.base._HEAVY_HIDDEN_SIZE", 1)
    for module in ("finetune", "aligned"):
        monkeypatch.setattr(f"nlp_ttt.methods.{module}._PIECE_TOKENS", 70)


def test_both_passes_over_aligned_pieces_draw_the_same_dropout(task, monkeypatch):
    use_small_pieces(monkeypatch)
    tuner, states = Aligned().learner(task, trainer(), 1), []
    tuner.model.network.encoder.register_forward_hook(lambda *call: states.append(call[2][0]))
    tuner.update(0)
    half = len(states) // 2
    assert half > 2
    assert all(map(torch.equal, states[:half], states[half:]))


def test_fine_tuning_fits_its_training_pairs(task):
    tuner, _ = train(FineTune(lr=0.01, batch_size=60), task, 80)
    predictions, labels = tuner.model.predict(tuner.inputs["train"]), task.data.splits["train"][1]
    assert task.data.problem.score(predictions, labels)["pearson"] > 0.85


@pytest.mark.parametrize("method", [Aligned(lr=0.01), DomainTuned(lr=0.01, transductive=True)])
@pytest.mark.parametrize("at", [2, 4])
def test_resuming_is_exact(task, tmp_path, method, at):
    resumed = resumed_history(
        lambda fresh: method.learner(task, fresh, 6), 6, at, tmp_path / "state"
    )
    assert resumed.records == train(method, task, 6, evaluations=2)[1].records


def test_domain_tuning_learns_the_targets_language_on_top_of_the_budget(task):
    method = DomainTuned(lr=0.01, transductive=True, domain_steps_ratio=10)
    (tuned, history), (plain, _) = train(method, task, 3), train(FineTune(lr=0.01), task, 3)
    losses = [tuner.diagnostics(0)["shifted"]["mlm_loss"] for tuner in (tuned, plain)]
    assert history.updates == 33
    assert losses[0] < losses[1] - 0.5


def test_cosine_by_hand():
    first, second = torch.tensor([3.0, 0, 4]), torch.tensor([2.0, 1, 2])
    assert cosine(first.split(2), second.split(2)).item() == pytest.approx(14 / 15)
    assert cosine([0 * first], [second]) == 0


def test_the_cosines_written_derivative_is_right():
    tensors = [torch.randn(n, dtype=torch.float64, requires_grad=True) for n in (2, 3, 2, 3)]
    assert torch.autograd.gradcheck(lambda *parts: cosine(parts[:2], parts[2:]), tensors)


def exact(method, task):
    """A model without dropout or rounding, and its objective on four pairs."""
    tuner = method.learner(task, trainer(), 1)
    tuner.model.network.double().eval()
    inputs, labels = tuner.inputs["train"][:4], [5, 0, 2, 3]
    model = tuner.model
    return model, inputs, lambda: method.objective(model, inputs, labels, np.random.default_rng(0))


def test_the_objectives_weigh_their_terms_as_printed(task):
    loss, parts = exact(Aligned(alignment_weight=3), task)[2]()
    assert_close(loss.item(), (parts["loss"] - 3 * parts["cosine"]).item())
    loss, parts = exact(Joint(supervised_weight=3), task)[2]()
    assert_close(loss.item(), (parts["mlm_loss"] + 3 * parts["loss"]).item())


@pytest.mark.parametrize(
    "method", [Aligned(alignment_weight=50), MetaTrained(inner_step_size=0.02)]
)
def test_second_order_gradients_match_finite_differences(task, method):
    model, _, objective = exact(method, task)
    weights = list(model.network.parameters())
    gradient = torch.autograd.grad(objective()[0], weights, materialize_grads=True)
    length = torch.cat([part.flatten() for part in gradient]).norm().item()
    ends = []
    for move in (1e-3, -2e-3):
        for weight, part in zip(weights, gradient, strict=True):
            weight.data += move * part / length
        ends.append(objective()[0].item())
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(length, rel=1e-3)


def test_the_meta_loss_is_that_of_copies_that_really_stepped(task):
    model, inputs, objective = exact(MetaTrained(inner_step_size=0.02), task)
    rng, losses = np.random.default_rng(0), []
    for tokens, label in zip(inputs, [5, 0, 2, 3], strict=True):
        stepped = replace(model, network=copy.deepcopy(model.network))
        stepped.mlm_losses([[tokens]], [rng]).sum().backward()
        torch.optim.SGD(stepped.network.shared_parameters(), 0.02).step()
        losses.append(stepped.task_loss([tokens], [label]))
    assert_close(objective()[1]["loss"], torch.stack(losses).mean())


def test_masking_follows_berts_recipe(task):
    tokenizer = task.tokenizer(task.data.problem)
    (long, short) = tokenizer.encode([("the " * 12, "pool " * 8), ("the", "pool")])
    masked = tokenizer.mask([[long] * 1000, [short]], [np.random.default_rng(0)] * 2)
    assert (masked.targets >= 0).sum(dim=1).tolist() == [3000, 1]
    assert set(masked.targets[0].tolist()) == set(short.ids[short.ordinary])
    shown = masked.inputs["input_ids"].flatten()[masked.positions[0]]
    shares = [(shown == other).float().mean().item() for other in (4, masked.targets[0])]
    assert shares == pytest.approx([0.8, 0.1], abs=0.02)


def test_truncation_is_counted(models):
    _, history = train(FineTune(), Sample(model=models["bert"], max_length=20), 1)
    assert history.final_scores()["shifted"]["truncated"] == 14
    assert history.final_scores()["source"]["truncated"] == 0


def test_the_rate_rises_and_falls():
    assert [rate_factor(step, 6, 0.34) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]


@given(st.lists(st.integers(1, 50), min_size=1, max_size=60), st.integers(1, 7))
def test_an_epoch_holds_every_example_once(lengths, size):
    batches = epoch_batches(lengths, size, np.random.default_rng(0))
    assert sorted(index for batch in batches for index in batch) == [*range(len(lengths))]
    assert sum(len(batch) != size for batch in batches) <= 1


@pytest.mark.parametrize(("method", "low", "high"), [(FineTune, 0, 0.7), (AdapterHead, 0.95, 1)])
def test_only_the_adapter_can_tag_a_word_by_its_domain(models, tmp_path, method, low, high):
    """With attention switched off, no word can see the one that names the domain."""
    tags = {"pool": "ABABA", "oven": "BABAB"}
    lines = [f"{name} the is the is,{' '.join(row)}\n" for name, row in tags.items()]
    (path := tmp_path / "words.csv").write_text("tokens,tags\n" + "".join(lines) * 10)
    task, fitter = Custom(model=models["bert"], train=str(path), test=str(path)), trainer()
    tuner = method(lr=0.01, diagnosed=0).learner(task, fitter, 120)
    for name, weight in tuner.model.network.named_parameters():
        if "attention.output.dense" in name:
            weight.requires_grad_(False).zero_()
    assert (
        low <= fit(fitter, tuner, 120, evaluations=0).final_scores()["shifted"]["accuracy"] <= high
    )

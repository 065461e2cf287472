import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nlp_ttt.methods.aligned import Aligned, cosine
from nlp_ttt.methods.finetune import FineTune, epoch_batches, rate_factor
from nlp_ttt.metrics import Correlations
from nlp_ttt.similarity import Sample
from nlp_ttt.tokens import Tokenizer
from support import DEVICES, assert_close, resumed_history, train, trainer


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_heads_share_one_encoder_and_tied_embeddings(models, family):
    model = FineTune().learner(Sample(model=models[family]), trainer(), 1).model
    assert model.language.base_model is model.supervised.base_model
    assert model.decoder.weight is model.encoder.get_input_embeddings().weight


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("method", "precision"), [(FineTune, "fp32"), (Aligned, "bf16")])
def test_fine_tuning_fits_its_training_pairs(task, method, precision, device):
    tuner, _ = train(method(lr=0.01, batch_size=60), task, 80, device=device, precision=precision)
    predictions = tuner.predict(tuner.inputs["train"])
    assert task.score(predictions, task.splits["train"].labels)["pearson"] > 0.85


def test_resuming_is_exact(task, tmp_path):
    method = Aligned(lr=0.01)
    resumed = resumed_history(lambda own: method.learner(task, own, 6), 6, 3, tmp_path / "state")
    assert resumed.records == train(method, task, 6, evaluations=2)[1].records


def test_cosine_by_hand():
    first, second = torch.tensor([3.0, 0, 4]), torch.tensor([2.0, 1, 2])
    assert cosine(first.split(2), second.split(2)).item() == pytest.approx(14 / 15)
    assert cosine([0 * first], [second]) == 0


def test_the_cosines_written_derivative_is_right():
    tensors = [torch.randn(n, dtype=torch.float64, requires_grad=True) for n in (2, 3, 2, 3)]
    assert torch.autograd.gradcheck(lambda *own: cosine(own[:2], own[2:]), tensors)


def test_the_aligned_gradient_matches_finite_differences(task):
    method = Aligned(alignment_weight=50)
    tuner = method.learner(task, trainer(), 1)
    weights = list(tuner.model.double().eval().parameters())

    def objective():
        tuner.rng = np.random.default_rng(0)
        return method.objective(tuner, tuner.inputs["train"][:4], [5, 0, 2, 3])

    loss, metrics = objective()
    assert_close(loss.item(), (metrics["loss"] - 50 * metrics["cosine"]).item())
    gradient = torch.autograd.grad(loss, weights, materialize_grads=True)
    length = torch.cat([part.flatten() for part in gradient]).norm().item()
    ends = []
    for move in (1e-3, -2e-3):
        for weight, part in zip(weights, gradient, strict=True):
            weight.data += move * part / length
        ends.append(objective()[0].item())
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(length, rel=1e-3)


def test_masking_follows_berts_recipe(task):
    tokenizer = Tokenizer(task, torch.device("cpu"))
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


def correlations(predictions, references):
    return Correlations(keep_in_memory=True).compute(predictions=predictions, references=references)


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 5)), max_size=20))
def test_correlations_match_scipy(pairs):
    x, y = np.array([(0, 0), (1, 1), *pairs]).T / 4
    expected = {"pearson": stats.pearsonr(x, y)[0], "spearman": stats.spearmanr(x, y)[0]}
    assert correlations(x, y) == pytest.approx(expected, abs=1e-9)


def test_constant_predictions_score_zero():
    assert correlations([2, 2, 2], [1, 2, 3]) == {"pearson": 0, "spearman": 0}

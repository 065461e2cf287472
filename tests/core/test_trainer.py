import math

import pytest
import torch

from support import DEVICES, fit, resumed_history, train, trainer
from toy import Descent, Line
from transferbench import Learner, Update, UsageError
from transferbench.training import hardware


def evaluated_steps(history):
    return sorted({record["step"] for record in history.records[0]})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("backend", ["fabric", "accelerate"])
def test_fits_a_line(backend, precision, device):
    options = {"backend": backend, "precision": precision, "device": device}
    learner, history = train(Descent(), Line(), 100, **options)
    assert history.final_scores()["source"]["error"] < 0.03
    assert learner.model.weight.device.type == device
    with learner.trainer.autocast():
        output = learner.model(learner.trainer.tensor([1.0]))
    assert output.dtype == {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]


def test_a_seed_fixes_the_result():
    first, again, other = (train(Descent(), Line(), 5, [seed])[1].records for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("evaluations", "expected"), [(0, [10]), (1, [0, 10]), (3, [0, 4, 7, 10]), (50, [*range(11)])]
)
def test_evaluation_schedule(evaluations, expected):
    assert evaluated_steps(train(Descent(), Line(), 10, evaluations=evaluations)[1]) == expected


def test_evaluation_does_not_disturb_training():
    rare, often = (train(Descent(), Line(), 10, evaluations=n)[1] for n in (0, 10))
    assert rare.final_scores() == often.final_scores()


@pytest.mark.parametrize("at", [1, 5, 9])
def test_resuming_repeats_an_uninterrupted_training(tmp_path, at):
    resumed = resumed_history(
        lambda fitter: Descent().learner(Line(), fitter, 10), 10, at, tmp_path / "state"
    )
    assert resumed.records == train(Descent(), Line(), 10, evaluations=2)[1].records


def test_a_checkpoint_of_other_seeds_is_refused(tmp_path):
    first, second = trainer([0]), trainer([1])
    fit(first, Descent().learner(Line(), first, 2), 2, checkpoint=tmp_path / "state")
    with pytest.raises(UsageError, match="holds seeds"):
        fit(second, Descent().learner(Line(), second, 2), 2, checkpoint=tmp_path / "state")


class Counting(Learner):
    """Logs its step for two seeds. The second one's goes wrong at step 2."""

    def update(self, step):
        return Update(metrics={"loss": torch.tensor([step, math.nan if step == 2 else step])})

    def evaluate(self):
        return [{"all": {"score": 1.0}}] * 2

    def parts(self):
        return {}


def test_diagnostics_are_averaged_and_divergence_stays_with_its_seed():
    history = fit(trainer([0, 1]), Counting(), 4, evaluations=2)
    losses = [[r["value"] for r in records if r["metric"] == "loss"] for records in history.records]
    assert losses == [[0.5, 2.5], [0.5]]
    assert history.failures == [None, "diverged: loss was nan by step 4"]


def test_a_seed_builds_the_same_whatever_is_beside_it():
    alone, stacked = (trainer(seeds).per_seed(lambda: torch.rand(3)) for seeds in ([7], [3, 7]))
    assert torch.equal(alone[0], stacked[1])
    assert not torch.equal(*stacked)


def test_gradients_are_clipped():
    fitter = trainer()
    weight = torch.nn.Parameter(torch.zeros(2))
    optimizer = fitter.prepare(torch.optim.SGD([weight], lr=1))
    fitter.optimize(weight @ torch.tensor([3.0, 4.0]), optimizer, max_norm=1)
    assert weight.tolist() == pytest.approx([-0.6, -0.8])


@pytest.mark.parametrize(("features", "expected"), [({}, "fp32"), ({"avx512_bf16": True}, "bf16")])
def test_auto_precision_needs_native_bf16(monkeypatch, features, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.resolve_precision("auto", torch.device("cpu")) == expected


@pytest.mark.parametrize(("quota", "cores"), [("max 100000", 8), ("150000 100000", 2)])
def test_a_containers_quota_limits_the_cores(monkeypatch, tmp_path, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(hardware, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(hardware.os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert hardware.core_count() == cores

import numpy as np
import pytest
import torch

from meta_rl.envs.walkers import HopperParams
from meta_rl.methods.adapter import AdapterRL2
from meta_rl.methods.embedding import EmbeddingRL2, SystemIdentification
from meta_rl.methods.memoryless import PPO, Oracle
from meta_rl.methods.rl2 import RL2, StackedRL2
from sign import HiddenButton, HiddenSign
from support import DEVICES, resumed_history, train

SMALL = {"hidden_size": 16, "trials": 64, "lr": 0.01}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("method", "first", "second"),
    [
        (PPO, 0, 0),
        (RL2, 2, 3),
        (StackedRL2, 2, 3),
        (EmbeddingRL2, 2, 3),
        (AdapterRL2, 2, 3),
        (Oracle, 3, 3),
    ],
)
def test_the_hidden_sign_costs_memory_one_step_and_the_oracle_none(method, first, second, device):
    scores = train(method(**SMALL), HiddenSign(), 20_000, device=device)[1].final_scores()["source"]
    assert (scores["return_episode_1"], scores["return"]) == pytest.approx((first, second), abs=0.4)


def test_supervision_alone_teaches_the_embedding_the_task():
    method = SystemIdentification(**SMALL, detach_embedding=True)
    learner, history = train(method, HiddenSign(), 20_000)
    assert history.final_scores()["source"]["r2"] > 0.9
    curve = next(plot for plot in learner.outputs(0)["plots"] if plot.get("y", "-")[0] == "R²")
    assert curve["y"][1][0] <= 0  # Nothing can be known before the first reward.
    action = learner.policy(torch.randn(2, 1, 4))[0][..., 0].sum()
    cell = list(learner.policy.core.parameters())
    assert not any(grad.any() for grad in torch.autograd.grad(action, cell))


def test_discrete_actions_are_learned_too():
    scores = train(RL2(**SMALL), HiddenButton(), 12_000)[1].final_scores()["source"]
    assert (scores["return_episode_1"], scores["return"]) == (2, 3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_every_cell_learns_in_bf16(cell, device):
    method = StackedRL2(cell=cell, **SMALL)
    _, history = train(method, HiddenSign(), 12_000, precision="bf16", device=device)
    assert history.final_scores()["source"]["return"] > 1.5


def test_nan_from_a_simulator_is_counted_and_never_trained_on():
    learner, history = train(RL2(hidden_size=8, trials=2), HiddenSign(fate="nan"), 50)
    scores = history.final_scores()
    assert history.failures == [None]
    assert scores["source"]["unstable_episodes"] == 40  # Both episodes of half the 40 trials.
    assert scores["training"]["unstable_episodes"] >= 2
    assert all(weight.isfinite().all() for weight in learner.policy.parameters())
    assert np.isfinite(learner.input_moments.variance).all()


def test_resuming_is_exact(tmp_path):
    method, family = StackedRL2(trials=2), HopperParams(horizon=30, test_trials=2)
    resumed = resumed_history(
        lambda fresh: method.learner(family, fresh, 400), 400, 80, tmp_path / "s"
    )
    assert resumed.records == train(method, family, 400, evaluations=2)[1].records

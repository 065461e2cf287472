"""Composed methods, and the arithmetic that both PPO learners share."""

import pickle

import numpy as np
import pytest
import torch

from rl_adapter.conditioning.adapter import AdapterBlocks
from rl_adapter.envs.ode import ODE
from rl_adapter.inference import RidgeRegression
from rl_adapter.methods.adapter import Adapter, PPOAdapter
from rl_adapter.methods.inferred import InferredContext, MemoryAdapter
from support import fit, train, trainer
from transferbench import UsageError
from transferbench.control import Part, composed
from transferbench.control.scaling import Moments, ReturnScale
from transferbench.control.surrogate import clipped_surrogate, explained_variance


def test_a_method_has_its_parts_settings_with_their_types_bounds_and_searches():
    method = MemoryAdapter.from_values({"adapter_hidden": "8,4", "prior_weight": "2", "gamma": 0.5})
    assert method.training() == Adapter(adapter_hidden=(8, 4), gamma=0.5)
    assert method.told_method.conditioning == AdapterBlocks(adapter_hidden=(8, 4))
    assert method.source == RidgeRegression(prior_weight=2)
    assert MemoryAdapter.search_space() == Adapter.search_space()
    assert "capture" not in method.values()
    assert pickle.loads(pickle.dumps(method)) == method
    with pytest.raises(UsageError, match="prior_weight must be above 0"):
        MemoryAdapter(prior_weight=0)


def test_a_method_may_change_the_default_of_a_part():
    relus = [kind().conditioning.actor_trunk_relu for kind in (PPOAdapter, Adapter)]
    assert relus == ["always", "never"]


def test_a_source_of_the_context_joins_another_learner():
    @composed
    class InferringPPO(InferredContext):
        told_method = Part(PPOAdapter)
        source = Part(RidgeRegression)

    method = InferringPPO(lanes=4, rollout_steps=4, dynamics_steps=64, dynamics_updates=2)
    trained, _ = train(method.training(), ODE(horizon=3, test_axes=((2.0,),)), 16)
    test_trainer = trainer()
    history = fit(test_trainer, *method.test_phase(trained, test_trainer), evaluations=0)
    assert history.final_scores()["shifted"]["aer"] > 0


def test_the_surrogate_by_hand():
    ratios, advantages = torch.tensor([2, 2, 0.5, 1.1]), torch.tensor([1.0, -1, -1, 1])
    loss, drift = clipped_surrogate(ratios.log(), advantages, 0.2)
    assert loss == pytest.approx(-(1.2 - 2 - 0.8 + 1.1) / 4)
    assert drift["clip_fraction"] == 0.75
    assert drift["kl"] == pytest.approx((1.6 - np.log(2.2)) / 4)


def test_explained_variance_by_hand():
    targets = torch.tensor([[0.0, 4], [0, 4], [0, 4], [3, 3]])
    values = torch.tensor([[1.0, 5], [7, 7], [1, 3], [0, 1]])
    assert explained_variance(values, targets).tolist() == [1, 0, 0.75, 0]


def test_returns_run_on_across_rollouts_and_end_with_episodes():
    scale, rewards = ReturnScale(Moments(2), lanes=1, gamma=0.5), np.tile([[4.0], [8.0]], (2, 1, 1))
    scale.scaled(rewards, np.zeros((2, 2, 1), bool))
    scaled = scale.scaled(rewards, np.ones((2, 2, 1), bool))
    assert scaled == pytest.approx(np.full((2, 2, 1), 4 / np.std([4, 6, 7, 4])))

"""The crossovers, on a task that cannot be solved without working out the context."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from rl_adapter.dynamics import Scaler
from rl_adapter.methods.inferred import GradientAdapter, MemoryAdapter
from rl_adapter.task import ContextTask, Simulator
from support import assert_close, fit, resumed_history, run, scores, train, trainer

SMALL = {
    **{"width_scale": 1 / 4, "batch_size": 32, "warmup_steps": 100, "gamma": 0},
    **{"actor_lr": 0.003, "critic_lr": 0.003, "temperature_lr": 0.03},
    **{"dynamics_steps": 640, "dynamics_updates": 150},
}


@dataclass(frozen=True, kw_only=True)
class Current(ContextTask):
    """Pays the action times the context, which shows only in how the state drifts."""

    train_contexts: tuple = (-1, 1)
    test_axes: tuple = ((-1, 1),)
    divisor: tuple = (1,)
    horizon: int = 5
    observation_size = action_size = 1
    variables = ("current",)

    def simulator(self, count):
        return CurrentSimulator(count)


class CurrentSimulator(Simulator):
    def __init__(self, count):
        self.x, self.currents = np.zeros((2, count, 1))

    def reset(self, ids, contexts, rng, visit=None):
        self.x[ids], self.currents[ids] = rng.normal(size=(len(ids), 1)), contexts
        return self.x[ids]

    def step(self, ids, actions):
        self.x[ids] += 0.01 * self.currents[ids]
        return self.x[ids], (self.currents[ids] * actions)[:, 0], np.zeros(len(ids), bool)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.fixture(scope="module")
def agent():
    return train(MemoryAdapter(**SMALL).training(), Current(), 500, seeds=(0, 1))[0]


def adapted(method, agent):
    pair = trainer((0, 1))
    learner, steps = method.test_phase(agent, pair)
    return learner, fit(pair, learner, steps, evaluations=0)


@pytest.mark.parametrize("method", [MemoryAdapter(**SMALL), GradientAdapter(**SMALL)])
def test_one_transition_reveals_the_context(method, agent):
    told = [seed["source"]["aer"] for seed in agent.evaluate()]
    learner, history = adapted(method, agent)
    for index, best in enumerate(told):
        assert best > 4
        assert history.final_scores(index)["source"]["aer"] == pytest.approx(0.8 * best, abs=0.5)
    assert not learner.evaluator.told


def test_without_steps_nothing_is_gained(agent):
    _, history = adapted(GradientAdapter(**SMALL, fit_steps=0), agent)
    assert abs(history.final_scores()["source"]["aer"]) < 1


def test_the_running_sums_solve_the_ridge_regression():
    task, method = replace(Current(), distractors=2), MemoryAdapter(prior_weight=0.5)
    dynamics, contexts = (
        method.source.dynamics(task),
        torch.randn(1, 9, 3) * torch.tensor([1, 1, 0]),
    )
    inputs, changes = torch.randn(1, 1, 4, 2), torch.randn(1, 1, 4, 1)
    with torch.no_grad():
        infer = method.source.inference(
            dynamics, Scaler(inputs, changes, contexts), torch.zeros(1, 1, 3)
        )
        *_, u = map(infer, inputs.split(1, dim=2), changes.split(1, dim=2), torch.ones(4))
        offset, slopes = dynamics.parts(inputs)
    design, target = slopes.view(4, 3)[:, :2], (changes - offset).flatten()
    expected = torch.linalg.solve(design.T @ design + 0.5 * torch.eye(2), design.T @ target)
    assert_close(u.flatten(), torch.cat([expected, torch.zeros(1)]))


def test_fitting_the_dynamics_resumes_exactly(agent, tmp_path):
    method = MemoryAdapter(**{**SMALL, "dynamics_updates": 6})
    resumed = resumed_history(
        lambda fresh: method.test_phase(agent, fresh)[0], 6, 3, tmp_path / "state", (0, 1), 0
    )
    assert resumed.records == adapted(method, agent)[1].records


def test_they_can_be_added_to_a_finished_adapter(tmp_path):
    both = ("--methods", "adapter-memory,adapter-gradient", "--suite", "rl")
    assert run(tmp_path / "later", "--suite", "rl", "--methods", "adapter") == 0
    for name in ("later", "alone"):
        assert run(tmp_path / name, *both) == 0
    assert scores(tmp_path / "alone").items() <= scores(tmp_path / "later").items()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.scoring import area_mean, grid_splits
from support import trainer
from transferbench.control import Agent, Evaluator


def seen(task, training, count=1):
    return task.network_input(np.full((count, 1), 10.0), np.random.default_rng(0), training)


def test_fixed_distractors_flip_at_test_time():
    assert seen(ODE(distractors=2), training=True).tolist() == [[2, 1, 1]]
    assert seen(ODE(distractors=2), training=False).tolist() == [[2, 0, 0]]


def test_gaussian_distractors_and_noise():
    task = ODE(distractors=1, gaussian_distractors=True, test_noise=0.5)
    train, test = seen(task, True, 20_000), seen(task, False, 20_000)
    assert [*train.mean(0), *train.std(0)] == pytest.approx([2, 1, 0, 0.2], abs=0.02)
    assert [*test.mean(0), *test.std(0)] == pytest.approx([2, 0, 0.5, 0.29**0.5], abs=0.02)


def test_ranges_are_drawn_for_each_episode():
    task, rng = ODE(train_ranges=((2, 3),)), np.random.default_rng(0)
    drawn = {task.training_episode(number, rng)[0].item() for number in range(50)}
    assert len(drawn) == 50
    assert 2 <= min(drawn) < max(drawn) <= 3


def test_aer_is_simpsons_rule():
    x, y = np.linspace(0, 3, 3), np.linspace(0, 2, 5)
    assert area_mean(x**2, [x]) == pytest.approx(3)
    assert area_mean(np.outer(x**2, y**3), [x, y]) == pytest.approx(3 * 2)


@given(st.floats(-100, 100), st.sampled_from([ODE(), ODE(dimensions=2), CartPole()]))
def test_a_constant_return_is_its_own_aer_on_every_split(level, task):
    splits = grid_splits(task, np.full(len(task.test_contexts), level))
    assert splits == pytest.approx(
        dict.fromkeys(["all", "shifted", "interpolation", "extrapolation"], level)
    )


def test_splits_by_hand():
    task = ODE(train_contexts=(-2, 2), test_axes=((-4, -3, -2, -1, 0, 1, 2, 3, 4),))
    splits = grid_splits(task, np.array([1, 1, 100, 6, 6, 6, 100, 3, 3.0]))
    assert splits["interpolation"] == 6
    assert splits["extrapolation"] == 2
    assert splits["shifted"] == pytest.approx(26 / 7)


class Perfect(Agent):
    def act(self, view):
        gain = np.where(view.context == 0, np.inf, 5 * view.context)
        return np.hstack([-view.observation / gain, np.zeros_like(gain)])


def test_a_perfect_controller_scores_about_199():
    evaluator = Evaluator(ODE(), trainer([0, 1]), told=True)
    first, second = evaluator.scores(Perfect())
    returns = {row["context"]["c0"]: row["return"] for row in evaluator.outputs(0)["contexts"]}
    assert first == second
    assert first["source"]["aer"] == 200
    assert first["all"]["aer"] == pytest.approx(199, abs=0.6)
    assert returns[0] == pytest.approx(200 / 20)

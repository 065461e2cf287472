"""The written-out gradients of the plain networks, against autograd's."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from meta_rl.envs.maze import Maze
from rl_adapter.conditioning.plain import PlainActor
from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter
from rl_adapter.methods.plain import Concat, PPOConcat, PPOUnaware, Unaware
from rl_adapter.sac import SACLearner
from support import assert_close, trainer
from transferbench.nn import onednn, stack, stacked_mlp
from transferbench.nn.backprop import Backprop

SMALL_SAC = {"width_scale": 0.05, "batch_size": 16, "warmup_steps": 12, "envs": 2}
SHORT = ODE(horizon=5, test_axes=((-2, 0, 2),))
POLE = CartPole(horizon=12, test_episodes=1, train_noise=0.1)


class AutogradSAC(SACLearner):
    pass


def states(learner):
    """Those of its networks and optimisers."""
    saved = {name: part.state_dict() for name, part in learner.parts().items()}
    return {
        name: state["state"] if "optimizer" in name else state
        for name, state in saved.items()
        if "optimizer" in name or isinstance(learner.parts()[name], nn.Module)
    }


def gradients(*networks):
    return [parameter.grad for network in networks for parameter in network.parameters()]


@pytest.fixture(scope="class", params=["mkl", "onednn"])
def library(request):
    """The products take this library, whatever their size and the processor."""
    if request.param == "onednn" and not torch.backends.mkldnn.is_available():
        pytest.skip("needs oneDNN")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onednn, "_SHORTEST_SIDE", 0)
        patch.setattr(onednn, "is_faster", lambda: request.param == "onednn")
        yield


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.integers(1, 3))
def test_backprop_matches_autograd_at_any_sizes_and_as_batches_change(library, sizes, members):
    torch.manual_seed(0)
    network = stack([stacked_mlp(*sizes, closing_relu=False) for _ in range(members)])
    backprop = Backprop(list(network))
    for rows in (3, 7, 1):
        inputs = torch.randn(members, rows, sizes[0], requires_grad=True)
        outputs, gradient = network(inputs), torch.randn(members, rows, sizes[-1])
        for_inputs, *expected = torch.autograd.grad(
            outputs, [inputs, *network.parameters()], gradient
        )
        with torch.no_grad():
            assert_close(backprop.forward(inputs.mT).mT, outputs)
            backprop.set_gradients(gradient.mT)
            backprop.forward(inputs.mT)
            for_last = backprop.input_gradient(gradient.mT, slice(-1, None))
        assert_close(for_last.mT, for_inputs[..., -1:])
        assert_close(gradients(network), expected)


@pytest.mark.parametrize("sampling", ["grouped", "uniform"])
@pytest.mark.parametrize(("kind", "task"), [(Unaware, SHORT), (Concat, SHORT), (Concat, POLE)])
def test_sac_trains_as_it_does_by_autograd(kind, task, sampling):
    method = kind(**SMALL_SAC, sampling=sampling)
    fast = method.learner(task, trainer([0, 1]), 100)
    plain = AutogradSAC(method, task, trainer([0, 1]), 100)
    assert fast.plain_update
    assert not plain.plain_update
    for step in range(0, 26, 2):
        assert_close(fast.update(step).metrics, plain.update(step).metrics)
    # Adam's moments are among these, so a gradient of the wrong scale cannot pass.
    assert_close(states(fast), states(plain))


def test_a_job_that_began_by_autograd_goes_on_with_written_out_gradients():
    method = Concat(**SMALL_SAC)
    plain = AutogradSAC(method, SHORT, trainer(), 100)
    fast = method.learner(SHORT, trainer([1]), 100)
    for step in range(0, 20, 2):
        plain.update(step)
        fast.update(step)
    for name, part in fast.parts().items():
        part.load_state_dict(copy.deepcopy(plain.parts()[name].state_dict()))
    batch = plain.sample(draws=5)
    assert_close(fast.learn(batch, with_actor=True), plain.learn(batch, with_actor=True))
    assert_close(states(fast), states(plain))


@pytest.mark.parametrize(
    ("kind", "task"), [(PPOUnaware, SHORT), (PPOConcat, POLE), (PPOConcat, Maze(horizon=5))]
)
def test_ppo_trains_as_it_does_by_autograd(kind, task):
    method = kind(width_scale=0.05, lanes=6, rollout_steps=7, epochs=2, entropy_weight=0.1)
    fast, plain = (method.learner(task, trainer([0, 1]), 1000) for _ in range(2))
    assert fast.plain_passes
    plain.plain_passes = None
    for step in (0, 42):
        assert_close(fast.update(step).metrics, plain.update(step).metrics)
    assert_close(states(fast), states(plain))


def changed_actor(change):
    class Changed(Unaware):
        def actor(self, task):
            change(actor := super().actor(task))
            return actor

    return Changed


@pytest.mark.parametrize(
    "kind",
    [
        Adapter,
        changed_actor(lambda actor: setattr(actor, "__class__", type("Mine", (PlainActor,), {}))),
        changed_actor(lambda actor: actor.trunk.append(nn.Tanh())),
        changed_actor(lambda actor: setattr(actor.trunk[0], "relu", False)),
        changed_actor(lambda actor: actor.trunk.requires_grad_(False)),
    ],
)
def test_any_other_network_stays_on_autograd(kind):
    assert not kind(**SMALL_SAC).learner(SHORT, trainer(), 100).plain_update

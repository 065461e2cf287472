import pytest
import torch

from rl_adapter.envs.ant import Ant
from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter, AdapterNoHnet, AdapterNoHnetSkip
from rl_adapter.methods.cgate import CGate, CGateEveryLayer
from rl_adapter.methods.flap import FLAP
from rl_adapter.methods.plain import Concat, Unaware
from support import assert_close, parameter_count, train
from transferbench.nn import GroupedAdapter

COUNTS = {
    Unaware: {ODE: (84964, 84673), CartPole: (85250, 85249), Ant: (120112, 118081)},
    Concat: {ODE: (85899, 85691), CartPole: (86922, 86921), Ant: (110921, 109471)},
    CGate: {ODE: (86104, 86306), CartPole: (87127, 87331), Ant: (111126, 111316)},
    CGateEveryLayer: {ODE: (86104, 86306)},
    Adapter: {ODE: (83536, 83277), CartPole: (83938, 83937), Ant: (114780, 112973)},
    AdapterNoHnet: {ODE: (84036, 83777)},
    AdapterNoHnetSkip: {ODE: (84036, 83777)},
    FLAP: {ODE: (30490, 30004), CartPole: (30124, 30123)},
}


@pytest.mark.parametrize(("method", "task"), [(m, task) for m in COUNTS for task in COUNTS[m]])
def test_networks_have_the_papers_sizes(method, task):
    networks = (method().actor(task()), method().critic(task()))
    assert tuple(map(parameter_count, networks)) == COUNTS[method][task]


def policy(method, context):
    torch.manual_seed(0)
    actor = method.actor(ODE())
    return actor(torch.randn(1, 1, 5, 1), actor.condition(torch.full((1, 1, 1), context)))


@pytest.mark.parametrize(
    ("method", "mean_changes", "spread_changes"),
    [
        (Unaware(), False, False),
        (Concat(), True, True),
        (CGate(), True, True),
        (Adapter(), True, False),
        (Adapter(placement="base"), True, True),
        (Adapter(placement="end"), True, False),
        (AdapterNoHnet(), True, False),
    ],
)
def test_where_the_context_reaches(method, mean_changes, spread_changes):
    pairs = zip(policy(method, -1.0), policy(method, 1.0), strict=True)
    assert [not torch.equal(*pair) for pair in pairs] == [mean_changes, spread_changes]


def test_gating_is_an_adapter():
    gated = CGate(width_scale=0.05).actor(ODE())
    width = gated.gate.weight.shape[2]
    adapter = GroupedAdapter(width, 1, [], skip=False, closing_relu=False, unchunked=[])
    (layer,) = adapter.hypernetwork
    with torch.no_grad():
        for ours, theirs in zip(layer.parameters(), gated.gate.parameters(), strict=True):
            ours.zero_()[..., : width**2] = theirs.diag_embed().flatten(2)
    states, contexts = torch.randn(1, 3, 5, 1), torch.randn(1, 3, 1)
    features = adapter(gated.second(gated.first(states)), adapter.generate(contexts))
    adapted = gated.mean(gated.third(features)), gated.log_std(features)
    assert_close(adapted, gated(states, gated.condition(contexts)))


def test_flap_predicts_the_heads_that_it_trained():
    task = ODE(horizon=10)
    method = FLAP(width_scale=0.1, batch_size=8, round_steps=100, actor_lr=3e-3)
    learner, history = train(method, task, 1200)
    heads = learner.actor.means.vectors
    predicted = learner.predictor(torch.tensor([[[-1.0], [-0.2], [0.2], [1.0]]]))
    assert torch.cdist(predicted, heads)[0].argmin(dim=1).tolist() == [0, 1, 2, 3]
    assert (history.updates, history.env_steps) == (300, 1200)

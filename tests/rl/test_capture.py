import pytest

from rl_adapter.envs.ode import ODE
from rl_adapter.methods.plain import Concat
from support import DEVICES, train, trainer


@pytest.mark.parametrize("device", DEVICES)
def test_a_checkpoint_does_not_decide_whether_updates_are_captured(device):
    """On a GPU capturing is newly on. A CPU cannot capture, so there it is newly off."""
    task, small = ODE(horizon=5), {"width_scale": 0.05, "batch_size": 8, "warmup_steps": 4}
    saved = train(Concat(**small), task, 10, device=device)[0].actor_optimizer.state_dict()
    saved["param_groups"][0]["capturable"] = device == "cpu"
    learner = Concat(**small, capture=True).learner(task, trainer(device=device), 10)
    learner.actor_optimizer.load_state_dict(saved)
    assert learner.actor_optimizer.param_groups[0]["capturable"] == (device == "cuda")

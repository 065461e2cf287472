"""The baselines that ignore the context or read it as an input, for each learner."""

from rl_adapter.conditioning.plain import Concatenation, StateOnly
from rl_adapter.ppo import ContextPPO
from rl_adapter.sac import SAC
from transferbench.control import Need, Part, composed


@composed
class Unaware(SAC):
    conditioning = Part(StateOnly)
    needs = Need.CONTINUOUS_ACTIONS


@composed
class Concat(SAC):
    conditioning = Part(Concatenation)


@composed
class PPOUnaware(ContextPPO):
    conditioning = Part(StateOnly)
    needs = Need.NOTHING


@composed
class PPOConcat(ContextPPO):
    conditioning = Part(Concatenation)

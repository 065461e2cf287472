"""cGate (Benjamins et al., 2023), for each learner."""

from rl_adapter.conditioning.cgate import Gating, GatingEveryLayer
from rl_adapter.ppo import ContextPPO
from rl_adapter.sac import SAC
from transferbench.control import Part, composed


@composed
class CGate(SAC):
    conditioning = Part(Gating)


@composed
class CGateEveryLayer(SAC):
    conditioning = Part(GatingEveryLayer)


@composed
class PPOCGate(ContextPPO):
    conditioning = Part(Gating)

"""The Decision Adapter (Beukman et al., NeurIPS 2023) for each learner, and its ablations."""

from typing import Literal

from rl_adapter.conditioning.adapter import AdapterBlocks, ConcatBlocks, ResidualConcatBlocks
from rl_adapter.ppo import ContextPPO
from rl_adapter.sac import SAC
from transferbench.control import Part, composed


@composed
class Adapter(SAC):
    conditioning = Part(AdapterBlocks)


@composed
class AdapterNoHnet(SAC):
    conditioning = Part(ConcatBlocks)


@composed
class AdapterNoHnetSkip(SAC):
    conditioning = Part(ResidualConcatBlocks)


@composed
class PPOAdapter(ContextPPO):
    """Its actor has two ordinary ReLU layers. The authors' SAC leaves the second one linear."""

    conditioning = Part(AdapterBlocks)
    actor_trunk_relu: Literal["never", "always"] = "always"
